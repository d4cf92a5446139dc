"""Losses and a metric for outputs that, in training, have an axis of members."""

import keras
from keras import ops

from kexp.models.layers import Tensor, registered


def _by_member(outputs: Tensor) -> Tensor:
    return outputs if len(outputs.shape) == 3 else outputs[:, None, :]


def _for_members(truths: Tensor, width: int) -> Tensor:
    return ops.reshape(truths, (-1, 1, width))


def _errors(truths: Tensor, outputs: Tensor) -> Tensor:
    return _by_member(outputs) - _for_members(truths, outputs.shape[-1])


@registered
class MeanSquaredMemberError(keras.Loss):  # type: ignore[misc]
    def call(self, truths: Tensor, outputs: Tensor) -> Tensor:
        return ops.mean(ops.square(_errors(truths, outputs)), axis=(1, 2))


@registered
class BinaryMemberCrossentropy(keras.Loss):  # type: ignore[misc]
    from_logits = True

    def call(self, truths: Tensor, outputs: Tensor) -> Tensor:
        logits = _by_member(outputs)
        return ops.mean(ops.softplus(logits) - logits * _for_members(truths, logits.shape[-1]), axis=(1, 2))


@registered
class SparseMemberCrossentropy(keras.Loss):  # type: ignore[misc]
    from_logits = True

    def call(self, truths: Tensor, outputs: Tensor) -> Tensor:
        # A comparison, because the gradient of picking by index is a scatter, which is slow.
        chosen = ops.equal(_for_members(truths, 1), ops.arange(outputs.shape[-1], dtype=self.dtype))
        return -ops.mean(ops.sum(ops.where(chosen, ops.log_softmax(_by_member(outputs)), 0), axis=2), axis=1)


@registered
def mae(truths: Tensor, outputs: Tensor) -> Tensor:
    """The mean absolute error of the members' average."""
    return ops.mean(ops.abs(ops.mean(_errors(truths, outputs), axis=1)), axis=1)


LOSSES = {
    "regression": MeanSquaredMemberError,
    "binary": BinaryMemberCrossentropy,
    "multilabel": BinaryMemberCrossentropy,
    "multiclass": SparseMemberCrossentropy,
}
