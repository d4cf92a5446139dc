"""The last layer and the losses for classes and labels."""

import numpy as np
from keras import ops
from scipy.special import logit

from kexp.models.bins import Array
from kexp.models.losses import MemberLoss, binary_crossentropy
from kexp.models.members import Heads
from kexp.models.parts import Shape, Tensor, registered


@registered
class ClassHeads(Heads):
    """Gives each member's logits in training, and otherwise the logits of their mean probability.

    Classes are `exclusive`; labels, and the one output of a binary task, are not.
    """

    def __init__(self, members: int, outputs: int, exclusive: bool, **options: object) -> None:
        super().__init__(members, outputs, **options)
        self.exclusive = exclusive

    def build(self, input_shape: Shape) -> None:
        self.add_heads(input_shape[-1], self.outputs)

    def calibrate(self, x: Array, y: Array) -> None:
        counts = np.bincount(y, minlength=self.outputs) if self.exclusive else y.sum(axis=0, dtype="float64")
        shares = (counts + 0.5) / (len(y) + 1)
        self.prior.assign(np.log(shares) if self.exclusive else logit(shares))

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        logits = self.logits(inputs)
        if training:
            return logits
        if self.exclusive:
            return ops.logsumexp(ops.log_softmax(logits), axis=0)
        return ops.logsumexp(ops.log_sigmoid(logits), axis=0) - ops.logsumexp(ops.log_sigmoid(-logits), axis=0)


@registered
class BinaryMemberCrossentropy(MemberLoss):
    from_logits = True

    def reported(self, truths: Tensor, outputs: Tensor) -> Tensor:
        return ops.mean(binary_crossentropy(ops.reshape(truths, (-1, outputs.shape[-1])), outputs), axis=-1)


@registered
class SparseMemberCrossentropy(MemberLoss):
    from_logits = True

    def reported(self, truths: Tensor, outputs: Tensor) -> Tensor:
        # A comparison, because the gradient of picking by index is a scatter, which is slow.
        right = ops.equal(ops.reshape(truths, (-1, 1)), ops.arange(outputs.shape[-1], dtype=self.dtype))
        return -ops.sum(ops.where(right, ops.log_softmax(outputs), 0), axis=-1)
