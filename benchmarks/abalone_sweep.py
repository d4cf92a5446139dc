"""The abalone experiment with the sweep benchmark's space: widths from 16 to 128, and 100 epochs."""

import keras
from keras import layers

import kexp


def build(hp):
    widths = [hp.Int(name, 16, 128, step=2, sampling="log", default=64) for name in ("width_1", "width_2")]
    rate = hp.Float("learning_rate", 1e-4, 1e-2, sampling="log", default=1e-3)
    model = keras.Sequential([*(layers.Dense(width, activation="relu") for width in widths), layers.Dense(1)])
    model.compile(optimizer=keras.optimizers.RMSprop(rate), loss="mse", metrics=["mae"])
    return model


task = kexp.Task(kexp.datasets.abalone, target="Age", build=build, folds=4, epochs=100, batch_size=16)
