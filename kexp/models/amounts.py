"""The last layer, loss and metric for a regression.

The network learns how far a row fills each bin of the target, and predicts the sum of widths times fills.
That is still an estimate of the mean, but each row teaches more, and an outlier pulls no harder than others.
"""

import numpy as np
from keras import ops
from scipy.special import logit

from kexp.models.bins import Array, Bins
from kexp.models.embedding import filled
from kexp.models.losses import MemberLoss, binary_crossentropy
from kexp.models.members import Heads
from kexp.models.parts import Shape, Tensor, registered


@registered
class AmountHeads(Heads):
    """Gives the members' mean prediction, in the target's units.

    In training it gives what the loss needs instead, of shape (members, rows, targets, 4, bins): each bin's
    logit, left edge, width and weight.
    """

    def __init__(self, members: int, outputs: int, bins: int, **options: object) -> None:
        super().__init__(members, outputs, **options)
        self.bins = bins

    def build(self, input_shape: Shape) -> None:
        self.add_heads(input_shape[-1], self.outputs * self.bins)
        self.layout = self.add_statistic("layout", (self.outputs, 3, self.bins))
        # Until it is calibrated, a target's bins cover 0 to 1.
        self.calibrate(np.empty(0), np.linspace(np.zeros(self.outputs), 1, self.bins + 1))

    def calibrate(self, x: Array, y: Array) -> None:
        layout, prior = np.zeros(self.layout.shape), np.zeros((self.outputs, self.bins))
        for target, column in enumerate(y.T):
            layout[target, 0] = column.min()
            if bins := Bins.of(column, self.bins):
                fill, weights = bins.mean_fill, bins.widths**0.5
                weights /= 2 * weights @ (fill * (1 - fill))  # so that the target's units do not matter
                layout[target, :, : len(bins)] = bins.edges[:-1], bins.widths, weights
                prior[target, : len(bins)] = logit(fill)
        self.layout.assign(layout)
        self.prior.assign(prior.ravel())

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        logits = ops.reshape(self.logits(inputs), (self.members, -1, self.outputs, self.bins))
        if not training:
            return ops.mean(_amounts(logits, self.layout[:, 0], self.layout[:, 1]), axis=0)
        logits = logits[..., None, :]
        return ops.concatenate([logits, self.layout + ops.zeros_like(logits)], axis=-2)


def _amounts(logits: Tensor, lefts: Tensor, widths: Tensor) -> Tensor:
    return lefts[..., 0] + ops.sum(widths * ops.sigmoid(logits), axis=-1)


def _errors(truths: Tensor, outputs: Tensor) -> Tensor:
    if len(outputs.shape) > 2:
        outputs = _amounts(*ops.unstack(outputs, axis=-2)[:3])
    return outputs - ops.reshape(truths, (-1, outputs.shape[-1]))


@registered
class MeanSquaredMemberError(MemberLoss):
    """Reports the squared error, and minimises the cross-entropy of the bins' fills."""

    def reported(self, truths: Tensor, outputs: Tensor) -> Tensor:
        return ops.mean(ops.square(_errors(truths, outputs)), axis=-1)

    def minimised(self, truths: Tensor, outputs: Tensor) -> Tensor:
        logits, *layout = ops.unstack(outputs, axis=-2)
        lefts, widths, weights = map(ops.stop_gradient, layout)
        fills = filled(ops.reshape(truths, (-1, logits.shape[-2])), lefts, 1 / ops.maximum(widths, 1e-30))
        return ops.mean(ops.sum(weights * binary_crossentropy(fills, logits), axis=-1), axis=-1)


@registered
def mae(truths: Tensor, outputs: Tensor) -> Tensor:
    """The mean absolute error of the members' mean."""
    errors = _errors(truths, outputs)
    return ops.mean(ops.abs(ops.mean(errors, axis=0) if len(errors.shape) == 3 else errors), axis=-1)
