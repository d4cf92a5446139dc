"""The abalone experiment with the GPU benchmark's space: 4 architectures × 64 learning rates, and 100 epochs."""

import keras
import numpy as np
from keras import layers

import kexp


def build(hp):
    hidden = [layers.Dense(hp.Choice(name, [64, 32]), activation="relu") for name in ("width_1", "width_2")]
    model = keras.Sequential([*hidden, layers.Dense(1)])
    rate = hp.Choice("learning_rate", np.geomspace(1e-4, 1e-2, 64).tolist())
    model.compile(optimizer=keras.optimizers.RMSprop(rate), loss="mse", metrics=["mae"])
    return model


task = kexp.Task(kexp.datasets.abalone, target="Age", build=build, folds=4, epochs=100, batch_size=16)
