"""Dropout masks from an integer hash. XLA's own random bits would cost several times the rest of a small step."""

import math
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

Tensor = Any


def hash_dropout(model: keras.Model) -> None:
    """Each unit is still dropped independently, at the layer's rate, as the layer's seed decides."""
    for layer in model._flatten_layers():
        if type(layer).call is keras.layers.Dropout.call and isinstance(layer.rate, float) and 0 < layer.rate < 1:
            layer.call = partial(_dropped, layer)


def _dropped(layer: keras.Layer, inputs: Tensor, training: bool = False) -> Tensor:
    if not training:
        return inputs
    shape = ops.shape(inputs)
    if layer.noise_shape is not None:
        shape = [shape[axis] if size is None else size for axis, size in enumerate(layer.noise_shape)]
    kept = _bits(shape, layer.seed_generator.next()) >= np.uint32(layer.rate * 2**32)
    return ops.where(kept, inputs * (1 / (1 - layer.rate)), ops.zeros_like(inputs))


def _bits(shape: Any, state: Tensor) -> Tensor:
    """32 random bits for each place. A generator's state is its seed and a count of its draws."""
    seed, draws = ops.unstack(ops.cast(state, "uint32"))
    places = ops.cast(ops.reshape(ops.arange(math.prod(shape), dtype="int32"), shape), "uint32")
    return _mixed(_mixed(places) + _mixed(_mixed(seed) + draws))


def _mixed(bits: Tensor) -> Tensor:
    """MurmurHash3's finaliser, after which each bit depends on all 32."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ ops.right_shift(bits, np.uint32(shift))) * np.uint32(factor)
    return bits ^ ops.right_shift(bits, np.uint32(16))
