"""The species of an iris, by two hidden layers so narrow that their ReLUs often die."""

import keras
from keras import layers

import kexp


def build(hp):
    width_1 = hp.Choice("width_1", [4, 8, 16, 32], default=4)
    width_2 = hp.Choice("width_2", [3, 8, 16, 32], default=3)
    rate = hp.Float("learning_rate", 1e-3, 0.3, sampling="log", default=0.1)
    model = keras.Sequential(
        [
            layers.Dense(width_1, activation="relu"),
            layers.Dense(width_2, activation="relu"),
            layers.Dense(3),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer=keras.optimizers.Adam(rate), loss=loss, metrics=["accuracy"])
    return model


task = kexp.Task(
    kexp.datasets.iris,
    target="Species",
    build=build,
    scale="minmax",
    test_size=0.3,
    folds=4,
    epochs=100,
    batch_size=32,
)
