"""Validation under class weights: the model is judged on probabilities that the weights have not shifted."""

from typing import Any

import keras
from keras import ops

from kexp.training.head import Head
from kexp.training.rows import Array


def validate_unweighted(model: keras.Model, head: Head, class_weights: Array) -> None:
    """Otherwise the validation loss would favour the epochs at which the model has overfitted the shift away."""
    call, test_step, validating = model.call, model.test_step, False

    def corrected_call(*arguments: Any, **options: Any) -> Any:
        outputs = call(*arguments, **options)
        return _unshifted(outputs, head, class_weights) if validating else outputs

    def corrected_test_step(*arguments: Any) -> Any:
        nonlocal validating
        validating = True
        try:
            return test_step(*arguments)
        finally:
            validating = False

    model.call, model.test_step = corrected_call, corrected_test_step


def _unshifted(outputs: Any, head: Head, class_weights: Array) -> Any:
    weights = ops.cast(class_weights, outputs.dtype)
    if head.width == 1:
        ratio = weights[1] / weights[0]
        return outputs - ops.log(ratio) if head.logits else outputs / (outputs + ratio * (1 - outputs))
    if head.logits:
        return outputs - ops.log(weights)
    shares = (outputs / ops.maximum(1 - outputs, 1e-7) if head.sigmoids else outputs) / weights
    return shares / ops.sum(shares, axis=-1, keepdims=True)
