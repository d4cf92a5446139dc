"""keras-tuner's random search with the fold loop in `run_trial`. Usage: stock_tuner.py TABLE TRIALS FOLDER.

Prints the seconds of the search alone.
"""

import sys
import time

import keras_tuner
import numpy as np
import protocol
from keras_tuner.src.engine.base_tuner import BaseTuner

table, trials, folder = sys.argv[1:]
folds, _ = protocol.load("abalone", table)


class FoldTuner(BaseTuner):
    """`Tuner` adds only checkpoints and TensorBoard to this class, so leaving it out favours the peer."""

    def run_trial(self, trial, **_):
        hp = trial.hyperparameters
        widths = [hp.Int(name, 16, 128, step=2, sampling="log", default=64) for name in ("width_1", "width_2")]
        rate = hp.Float("learning_rate", 1e-4, 1e-2, sampling="log", default=1e-3)
        curves = [protocol.keras_curve("abalone", protocol.keras_model("abalone", widths, rate), f, 100) for f in folds]
        return float(np.mean(curves, axis=0).min())


begun = time.perf_counter()
FoldTuner(keras_tuner.oracles.RandomSearchOracle(max_trials=int(trials), seed=1), directory=folder).search(verbose=0)
print(time.perf_counter() - begun)
