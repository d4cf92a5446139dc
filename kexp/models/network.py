"""The built-in model's builder."""

from typing import Any

import keras

from kexp.models import sizing
from kexp.models.layers import Heads, Members, NumberEmbedding
from kexp.models.losses import LOSSES, mae


def build(
    hp: Any, inputs: int | tuple[int, ...], outputs: int, kind: str, numbers: int, rows: int, steps: int
) -> keras.Sequential:
    """A compiled network for a table of `rows` rows, to be trained for `steps` steps."""
    width = hp.Int("width", 32, 256, step=32, default=sizing.WIDTH)
    depth = hp.Int("depth", 1, 4, default=sizing.DEPTH)
    rate = hp.Float("learning_rate", 0.003, 0.06, sampling="log", default=0.025)
    shape = (inputs,) if isinstance(inputs, int) else inputs
    numbers = numbers if len(shape) == 1 else sizing.flat_width(shape)
    embedding = [NumberEmbedding(numbers, sizing.bins_for(numbers), sizing.EMBEDDING)] if numbers else []
    model = keras.Sequential(
        [
            keras.Input(shape),
            keras.layers.Flatten(),
            *embedding,
            Members(sizing.MEMBERS, sparsity=0.02 / rows**0.5),
            *(keras.layers.Dense(width, activation="relu") for _ in range(depth)),
            Heads(outputs, kind),
        ]
    )
    warm_up = steps // 10
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, max(steps - warm_up, 1), warmup_target=rate, warmup_steps=warm_up
    )
    optimizer = keras.optimizers.Adam(schedule, beta_2=0.95)
    model.compile(optimizer, LOSSES[kind](), metrics=[mae] if kind == "regression" else [])
    return model
