"""The k-fold loop as people write it: folds, an averaged curve, a refit, a plot and a saved model.

Usage: kfold.py keras|keras-batched|sklearn TASK TABLE EPOCHS REFIT_EPOCHS FOLDER. Prints the folds' seconds.
"""

import pickle
import sys
import time
from pathlib import Path

import numpy as np
import protocol
from matplotlib.figure import Figure

library, task, table, epochs, refit_epochs, folder = sys.argv[1:]
folds, (x, y, test_x, test_y) = protocol.load(task, table)
options = {"steps_per_execution": 25} if library == "keras-batched" else {}
if library != "sklearn":
    import keras  # noqa: F401  (not part of the training time)

begun = time.perf_counter()
if library == "sklearn":
    curves = [protocol.mlp_curve(protocol.mlp(), fold, int(epochs)) for fold in folds]
else:
    curves = [protocol.keras_curve(task, protocol.keras_model(task, **options), fold, int(epochs)) for fold in folds]
print(time.perf_counter() - begun)

if library == "sklearn":
    model = protocol.mlp()
    for _ in range(int(refit_epochs)):
        model.partial_fit(x, y)
    model.score(test_x, test_y)
    Path(folder, "model.pickle").write_bytes(pickle.dumps(model))
else:
    model = protocol.keras_model(task, **options)
    model.fit(x, y, protocol.PROTOCOLS[task]["batch_size"], int(refit_epochs), verbose=0)
    model.evaluate(test_x, test_y, verbose=0)
    model.save(Path(folder, "model.keras"))

figure = Figure()
figure.subplots().plot(np.mean(curves, axis=0))
figure.savefig(Path(folder, "curve.png"))
