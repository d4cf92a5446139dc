"""A model's last layer and loss: which labels it trains on, and how its outputs become probabilities."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

import keras
import numpy as np
from scipy.special import expit, softmax

from kexp.errors import InputError, described
from kexp.training.rows import Array, inference_batch

REGRESSION_LOSS = re.compile(r"^(ms|ma|msl|map)e$|^mean(squared|absolute)|^huber|^logcosh|^poisson|^cosine")
CLASS_LOSS = re.compile(r"crossentropy|hinge|^[bc]ce$|^kld")


@dataclass(frozen=True)
class Head:
    """`kind` is the target's, `width` the model's output units, and `logits` is false for probabilities."""

    kind: str
    width: int
    logits: bool = False
    one_hot: bool = False
    # Under a categorical loss, Keras trains a sigmoid for each class as if it were a softmax.
    sigmoids: bool = False

    def labels(self, encoded: Array) -> Array:
        """Encoded truths as the loss takes them."""
        if self.one_hot:
            return np.eye(self.width, dtype="float32")[encoded]
        if encoded.ndim == 1 and self.width > 1:
            return encoded.astype("int32")
        return encoded.astype("float32").reshape(len(encoded), -1)

    def values(self, outputs: Array) -> Array:
        """Outputs as numbers in the target's units, or as probabilities with a column for each class."""
        outputs = np.asarray(outputs, dtype="float64").reshape(len(outputs), self.width)
        if self.kind == "regression":
            return outputs
        if self.kind == "multilabel" or self.width == 1:
            chance = expit(outputs) if self.logits else outputs.clip(0, 1)
            return chance if self.kind == "multilabel" else np.hstack([1 - chance, chance])
        if self.sigmoids:
            outputs = outputs / np.maximum(1 - outputs, 1e-7)
        shares = softmax(outputs, axis=1) if self.logits else outputs.clip(1e-30, None)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def outputs_of(model: keras.Model, x: Array) -> Array:
    """`model.predict`, without the tenth of a second that it spends on setting up."""
    step = inference_batch(x)
    batches = (model(x[start : start + step], training=False) for start in range(0, max(len(x), 1), step))
    return np.concatenate([keras.ops.convert_to_numpy(batch) for batch in batches])


def implied_kind(model: keras.Model) -> Literal["regression", "classification"] | None:
    """The kind of task that the loss is for; unknown for a custom one."""
    name = loss_name(model).lower().replace("_", "")
    if CLASS_LOSS.search(name):
        return "classification"
    return "regression" if REGRESSION_LOSS.search(name) else None


def loss_name(model: keras.Model) -> str:
    loss = _loss(model)
    return loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)


def read_head(model: keras.Model, kind: str, size: int, x: Array) -> Head:
    """How this model serves `size` targets or classes, or an error saying why it cannot."""
    try:
        outputs = outputs_of(model, x)
    except Exception as error:
        raise InputError(
            f"the model fails on the encoded rows: {described(error)}\nIf it expects raw values, use --scale none."
        ) from error
    head = Head(kind, width=outputs[0].size)
    name = loss_name(model).lower()
    _check_width(head, outputs.shape, size, name)
    if kind == "regression":
        _check_regression(model)
        return head
    sigmoids = _activation(model) == "sigmoid" and "categorical" in name
    head = replace(head, logits=_gives_logits(model, x), sigmoids=sigmoids)
    if head.width == 1 and _activation(model) == "softmax":
        raise InputError("the model ends in a softmax over one unit, which is always 1. Use sigmoid.")
    if kind == "multilabel" or head.width == 1 or "sparse" in name:
        return head
    if implied_kind(model) or _loss(model) is None:
        return replace(head, one_hot=True)
    return max((replace(head, one_hot=True), head), key=lambda option: _contrast(model, option))


def _check_width(head: Head, shape: tuple[int, ...], size: int, loss: str) -> None:
    one_unit_will_do = head.kind == "binary" and "categorical" not in loss
    if len(shape) > 2 or (head.width != size and not (head.width == 1 and one_unit_will_do)):
        noun = "classes" if head.kind in ("binary", "multiclass") else "target" + "s" * (size > 1)
        raise InputError(
            f"the model gives outputs of shape {shape[1:]}, but the data has {size} {noun} and the loss is "
            f"{loss}. End it with Dense({1 if one_unit_will_do else size}), or check the target and --kind."
        )


def _check_regression(model: keras.Model) -> None:
    if implied_kind(model) == "classification":
        raise InputError(
            f"the task is a regression, but the loss {loss_name(model)} is for classes. "
            'Compile with loss="mse", or leave --kind out.'
        )


def _gives_logits(model: keras.Model, x: Array) -> bool:
    if _activation(model) in ("sigmoid", "softmax"):
        return False
    loss = _loss(model)
    if getattr(loss, "from_logits", False) or getattr(loss, "_fn_kwargs", {}).get("from_logits"):
        return True
    # Probabilities stay within 0 and 1 however wild the inputs are.
    wild = np.concatenate([x, -x]) * 50 if _takes_any_number(model) else x
    outputs = outputs_of(model, wild)
    unbounded = _activation(model) in ("linear", "relu") or outputs.min() < 0 or outputs.max() > 1
    stock = isinstance(loss, str) or getattr(loss, "__module__", "").startswith("keras.")
    if unbounded and stock and "crossentropy" in loss_name(model).lower():
        raise InputError(
            f"the loss {loss_name(model)} expects probabilities, but the model's last layer gives raw scores. "
            "Give that layer a sigmoid or softmax activation, or give the loss from_logits=True."
        )
    return bool(unbounded)


def _takes_any_number(model: keras.Model) -> bool:
    return not any(isinstance(layer, keras.layers.Embedding) for layer in model._flatten_layers())


def _contrast(model: keras.Model, head: Head) -> float:
    """How much a custom loss prefers right answers to wrong ones, given labels in this form."""
    classes = np.arange(head.width)
    right = np.eye(head.width, dtype="float32") * 0.9 + 0.1 / head.width
    right, labels = np.log(right) if head.logits else right, keras.ops.convert_to_tensor(head.labels(classes))
    try:
        good, bad = (
            float(keras.ops.mean(_loss(model)(labels, keras.ops.convert_to_tensor(outputs))))
            for outputs in (right, np.roll(right, 1, axis=0))
        )
    except Exception:  # the loss has its own way to refuse the wrong form
        return -np.inf
    return bad - good if np.isfinite(bad - good) else -np.inf


def _loss(model: keras.Model) -> Any:
    return next(iter(keras.tree.flatten(model.loss)), None)


def _activation(model: keras.Model) -> str | None:
    """The name of the output's activation, where the model's structure shows it."""
    layer = model
    while isinstance(layer, keras.Sequential | keras.Function):
        layer = layer.layers[-1]
    if isinstance(layer, keras.layers.Softmax):
        return "softmax"
    stock = isinstance(layer, keras.layers.Dense | keras.layers.Activation)
    return getattr(layer.activation, "__name__", None) if stock else None
