"""Handwritten digits of 8 × 8 pixels, by a small convolutional network on arrays."""

import keras
from keras import layers

import kexp


def build(hp):
    filters = hp.Choice("filters", [4, 8, 16], default=8)
    rate = hp.Float("learning_rate", 1e-3, 3e-2, sampling="log", default=1e-2)
    model = keras.Sequential(
        [
            layers.Conv2D(filters, 3, activation="relu"),
            layers.Flatten(),
            layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(optimizer=keras.optimizers.Adam(rate), loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


task = kexp.Task(kexp.datasets.digits, build=build, folds=4, epochs=30, batch_size=32)
