"""A small ensemble inside one network: members see the inputs their own way, and share the layers between."""

import keras
from keras import ops

from kexp.models.parts import Part, Shape, Tensor, registered

# Gains are stored this much smaller than they act, and so learn this much faster than other weights.
GAIN_SPEED = 5


@registered
class Members(Part):
    """Stacks a copy of the batch for each member, with every input times a learned gain.

    Gains start at ±1. An L1 penalty of `sparsity` switches off the inputs that do not help.
    """

    def __init__(self, members: int, sparsity: float, **options: object) -> None:
        super().__init__(**options)
        self.members, self.sparsity = members, sparsity

    def build(self, input_shape: Shape) -> None:
        self.gains = self.add_weight((self.members, 1, input_shape[-1]), _signs, name="gains")

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        gains = GAIN_SPEED * self.gains
        if training:
            # The losses' gradients are sums over the rows, so the penalty counts once for each row too.
            rows = ops.cast(ops.shape(inputs)[0], gains.dtype)
            gains = _with_gradient_added(gains, rows * self.sparsity / self.members * ops.sign(gains))
        # Dense is twice as fast on two axes as on three.
        return ops.reshape(inputs[None] * gains, (-1, inputs.shape[-1]))

    def compute_output_shape(self, input_shape: Shape) -> tuple[int | None, int]:
        return None, input_shape[-1]


def _signs(shape: Shape, dtype: str) -> Tensor:
    return ops.sign(keras.initializers.RandomNormal()(shape, dtype)) / GAIN_SPEED


def _with_gradient_added(tensor: Tensor, extra: Tensor) -> Tensor:
    """A penalty that acts on the gradient alone, which leaves the reported loss in the target's units."""

    def identity(tensor: Tensor, extra: Tensor) -> Tensor:
        def gradient(*given: Tensor, upstream: Tensor = None) -> Tensor:
            return (given[0] if upstream is None else upstream) + extra, ops.zeros_like(extra)

        return tensor, gradient

    return ops.custom_gradient(identity)(tensor, extra)


class Heads(Part):
    """One linear head for each member, whose logits start near `prior`."""

    def __init__(self, members: int, outputs: int, **options: object) -> None:
        super().__init__(**options)
        self.members, self.outputs = members, outputs

    def add_heads(self, width: int, units: int) -> None:
        spread = keras.initializers.RandomUniform(-(width**-0.5), width**-0.5)
        self.kernel = self.add_weight((self.members, width, units), spread, name="heads")
        self.bias = self.add_weight((self.members, 1, units), "zeros", name="bias")
        self.prior = self.add_statistic("prior", (units,))

    def logits(self, inputs: Tensor) -> Tensor:
        """Of shape (members, rows, units)."""
        by_member = ops.reshape(inputs, (self.members, -1, inputs.shape[-1]))
        return ops.matmul(by_member, self.kernel) + self.bias + self.prior

    def compute_output_shape(self, input_shape: Shape) -> tuple[int | None, int]:
        return None, self.outputs
