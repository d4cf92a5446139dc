"""How much arithmetic a model's step holds, which decides where and how it runs."""

import keras
import numpy as np

CONVOLUTIONS = ("Conv", "SeparableConv", "DepthwiseConv")
# Past this many multiplications in a batch's convolutions, XLA's loop on a CPU is slower than plain kernels.
MOST_CONVOLUTION_WORK = 2_000_000
# From this many multiplications in a batch, a CPU core needs longer for a step than a GPU needs to launch one.
LARGE_WORK = 2_000_000
# Up to this many weights, and multiplications in a batch, one fused kernel beats the libraries' matrix products.
MOST_FUSED_WEIGHTS, MOST_FUSED_WORK = 2**16, 4_000_000


def has_large_convolutions(model: keras.Model, batch_size: int) -> bool:
    return batch_size * _convolution_work(model) > MOST_CONVOLUTION_WORK


def is_large(model: keras.Model, batch_size: int) -> bool:
    return bool(batch_size * (model.count_params() + _convolution_work(model)) > LARGE_WORK)


def is_small(model: keras.Model, batch_size: int) -> bool:
    return bool(model.count_params() <= min(MOST_FUSED_WEIGHTS, MOST_FUSED_WORK / batch_size))


def _convolution_work(model: keras.Model) -> int:
    return sum(
        _multiplications(layer)
        for layer in model._flatten_layers()
        if any(base.__name__.startswith(CONVOLUTIONS) for base in type(layer).__mro__)
    )


def _multiplications(convolution: keras.Layer) -> int:
    """About one for each weight and output position of a row."""
    shape = convolution.compute_output_shape(convolution.get_build_config()["input_shape"])
    positions = shape[2:] if convolution.data_format == "channels_first" else shape[1:-1]
    return int(convolution.count_params() * np.prod([size or 1 for size in positions]))
