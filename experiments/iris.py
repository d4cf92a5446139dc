"""The species of an iris, by one linear layer on logits."""

import keras
from keras import layers

import kexp


def build(hp):
    rate = hp.Float("learning_rate", 1e-3, 0.3, sampling="log", default=0.1)
    model = keras.Sequential([layers.Dense(3)])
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
