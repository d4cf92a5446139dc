"""What the built-in model's losses have in common."""

import keras
from keras import ops

from kexp.models.parts import Tensor


class MemberLoss(keras.Loss):  # type: ignore[misc]
    """A loss for a model that, in training, gives its members' outputs along a first axis.

    Its value is `reported`, while its gradient is that of `minimised`.
    """

    def reported(self, truths: Tensor, outputs: Tensor) -> Tensor:
        """The loss of each row, for each member if there are members."""
        raise NotImplementedError

    def minimised(self, truths: Tensor, outputs: Tensor) -> Tensor:
        return self.reported(truths, outputs)

    def call(self, truths: Tensor, outputs: Tensor) -> Tensor:
        if len(outputs.shape) == 2:
            return self.reported(truths, outputs)
        # Undoing Keras's mean keeps an epoch's last few rows from weighing as much as a full batch.
        rows = ops.cast(ops.shape(truths)[0], self.dtype)
        pull = rows * self.minimised(truths, outputs)
        value = ops.stop_gradient(self.reported(truths, outputs))
        return ops.mean(value + (pull - ops.stop_gradient(pull)), axis=0)


def binary_crossentropy(truths: Tensor, logits: Tensor) -> Tensor:
    return ops.softplus(logits) - logits * truths
