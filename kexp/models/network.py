"""The built-in model's builder."""

from typing import Any

import keras

from kexp.models.amounts import AmountHeads, MeanSquaredMemberError, mae
from kexp.models.classes import BinaryMemberCrossentropy, ClassHeads, SparseMemberCrossentropy
from kexp.models.embedding import NumberEmbedding
from kexp.models.members import Members
from kexp.models.sizing import flat_width, members_for, share_of
from kexp.models.trend import Trend


def build(
    hp: Any, inputs: int | tuple[int, ...], outputs: int, kind: str, numbers: int, rows: int, steps: int
) -> keras.Sequential:
    """A compiled network for a table of `rows` rows, to be trained for `steps` steps.

    The first `numbers` inputs are numbers, and the others flags. Every input of an image is a number.
    """
    width = hp.Int("width", 32, 256, step=32, default=96)
    depth = hp.Int("depth", 1, 4, default=3)
    rate = hp.Float("learning_rate", 0.005, 0.08, sampling="log", default=0.025)
    shape = (inputs,) if isinstance(inputs, int) else inputs
    numbers = numbers if len(shape) == 1 else flat_width(shape)
    members = members_for(rows, flat_width(shape))

    layers = [
        *_embedding(numbers),
        Members(members, sparsity=0.05 / rows**0.5),
        *(keras.layers.Dense(width, activation="relu", name=f"hidden_{n}") for n in range(1, depth + 1)),
        _heads(kind, members, outputs),
    ]
    if kind == "regression" and numbers:
        layers = [Trend(keras.Sequential([keras.Input((flat_width(shape),)), *layers]), numbers)]
    model = keras.Sequential([keras.Input(shape), keras.layers.Flatten(), *layers])
    model.compile(_optimizer(rate, steps), _loss(kind), metrics=[mae] if kind == "regression" else [])
    return model


def _embedding(numbers: int) -> list[keras.Layer]:
    if not numbers:
        return []
    return [NumberEmbedding(numbers, bins=share_of(2048, numbers, 4, 128), size=share_of(256, numbers, 1, 4))]


def _heads(kind: str, members: int, outputs: int) -> keras.Layer:
    if kind == "regression":
        return AmountHeads(members, outputs, bins=share_of(256, outputs, 4, 16))
    return ClassHeads(members, outputs, exclusive=kind == "multiclass")


def _loss(kind: str) -> keras.Loss:
    if kind == "regression":
        return MeanSquaredMemberError()
    return SparseMemberCrossentropy() if kind == "multiclass" else BinaryMemberCrossentropy()


def _optimizer(rate: float, steps: int) -> keras.Optimizer:
    """Muon for the first hidden layer, whose inputs are correlated, and AdamW for the rest."""
    warm_up = max(steps // 10, 1)
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, max(steps - warm_up, 1), warmup_target=rate, warmup_steps=warm_up
    )
    optimizer = keras.optimizers.Muon(
        schedule,
        momentum=0.9,
        ns_steps=3,
        rms_rate=0.4,
        adam_beta_2=0.95,
        weight_decay=0.3,
        adam_weight_decay=0.3,
        exclude_layers=["^(?!.*hidden_1/)"],
    )
    optimizer.exclude_from_weight_decay(var_names=["bias", "slopes", "bends", "spikes", "gains", "heads"])
    return optimizer
