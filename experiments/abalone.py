"""The age of an abalone from seven measurements: regression."""

import keras
from keras import layers

import kexp


def build(hp):
    width_1 = hp.Int("width_1", 16, 256, step=2, sampling="log", default=64)
    width_2 = hp.Int("width_2", 16, 256, step=2, sampling="log", default=64)
    rate = hp.Float("learning_rate", 1e-4, 1e-2, sampling="log", default=1e-3)
    model = keras.Sequential(
        [
            layers.Dense(width_1, activation="relu"),
            layers.Dense(width_2, activation="relu"),
            layers.Dense(1),
        ]
    )
    model.compile(optimizer=keras.optimizers.RMSprop(rate), loss="mse", metrics=["mae"])
    return model


task = kexp.Task(kexp.datasets.abalone, target="Age", build=build, folds=4, epochs=500, batch_size=16)
