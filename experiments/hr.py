"""Whether an employee leaves: two classes, from numbers and categories."""

import keras
from keras import layers

import kexp


def build(hp):
    width_1 = hp.Int("width_1", 16, 128, step=2, sampling="log", default=64)
    width_2 = hp.Int("width_2", 16, 128, step=2, sampling="log", default=64)
    rate = hp.Float("learning_rate", 3e-5, 1e-2, sampling="log", default=1e-4)
    model = keras.Sequential(
        [
            layers.Dense(width_1, activation="relu"),
            layers.Dense(width_2, activation="relu"),
            layers.Dense(1, activation="sigmoid"),
        ]
    )
    model.compile(optimizer=keras.optimizers.Adam(rate), loss="binary_crossentropy", metrics=["accuracy"])
    return model


task = kexp.Task(kexp.datasets.hr, target="left", build=build, test_size=0.25, folds=4, epochs=1000, batch_size=64)
