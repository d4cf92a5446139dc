"""A model's metrics: making them ready, choosing the one that picks epochs, and knowing its direction."""

import re
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from kexp.errors import InputError, described, not_found
from kexp.settings import Mode
from kexp.training.backend import loop
from kexp.training.head import Head
from kexp.training.rows import Array, Logs

MAE_NAMES = ("mae", "mean_absolute_error")
LOWER_IS_BETTER = re.compile(
    r"error|crossentropy|hinge|kldivergence|poisson|logcosh|huber|false(positives|negatives)"
    r"|^(loss|penalty|r?mse|mae|mape|msle|kld|[bc]ce)$"
)
HIGHER_IS_BETTER = re.compile(
    r"accuracy|precision|recall|sensitivity|specificity|correlation|similarity|iou$|true(positives|negatives)"
    r"|^(acc|auc|(roc|pr)auc|(f1|fbeta|r2)(score)?)$"
)


@dataclass(frozen=True)
class Monitor:
    """A history column, and whether it is best low or high."""

    name: str
    mode: Mode

    @property
    def is_mae(self) -> bool:
        return self.name.lower().removeprefix("val_") in MAE_NAMES

    def ranking(self, history: Logs) -> Array:
        """The curve that ranks trials. Penalties are taken out of the loss, or the weakest would win."""
        penalty = history.get("val_penalty", 0) if self.name == "val_loss" else 0
        return np.asarray(np.subtract(history[self.name], penalty))


def prepare(model: keras.Model, head: Head, batch: tuple[Array, ...]) -> None:
    """Create the variables of the loss, metrics and optimizer, which must exist before a step is traced."""
    try:
        loop.try_test_step(model, batch)
    except Exception as error:
        raise InputError(f"the loss or a metric does not fit the data: {described(error)}") from error
    model.reset_metrics()
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)
    if head.logits and (head.width == 1 or head.kind == "multilabel"):
        _cut_logits_at_zero(model)
    if model.losses:
        _track_penalty(model)


def _cut_logits_at_zero(model: keras.Model) -> None:
    """Keras cuts "accuracy" at 0.5 even when the output is a logit."""
    for metric in _each_metric(model):
        if isinstance(metric, keras.metrics.BinaryAccuracy) and metric.threshold == 0.5:
            metric.threshold = metric._fn_kwargs["threshold"] = 0.0


def _track_penalty(model: keras.Model) -> None:
    """Report the regularizers' part of the loss as a metric of its own."""
    penalty, compute_loss = keras.metrics.Mean(name="penalty"), model._compute_loss

    def with_penalty(x: Any, *arguments: Any, **options: Any) -> Any:
        total = sum(keras.ops.sum(keras.ops.cast(loss, "float32")) for loss in model.losses)
        penalty.update_state(total, sample_weight=keras.ops.shape(x)[0])
        return compute_loss(x, *arguments, **options)

    model._metrics.append(penalty)
    model._compute_loss = with_penalty


def _each_metric(model: keras.Model) -> list[keras.Metric]:
    return [inner for metric in model.metrics for inner in getattr(metric, "metrics", None) or [metric]]


def choose_monitor(model: keras.Model, name: str | None, mode: Mode | None, by_mae: bool, more: bool) -> Monitor:
    """`by_mae` prefers a compiled MAE to the loss. `more` says that callbacks may add columns of their own."""
    known = list(model.get_metrics_result())
    name = name or next((metric for metric in known if by_mae and metric.lower() in MAE_NAMES), "loss")
    bare = name.removeprefix("val_")
    if bare not in known and not (more and mode):
        raise not_found("metric", f"val_{bare}", [f"val_{metric}" for metric in known], "the model")
    mode = mode or _direction(model, bare)
    if mode is None:
        raise InputError(f"kexp cannot tell whether {name} is best low or high. Say --mode min or --mode max.")
    return Monitor(f"val_{bare}" if bare in known else name, mode)


def _direction(model: keras.Model, name: str) -> Mode | None:
    """A stock metric's class decides, whatever it was named; a custom one must have a standard name."""
    stock = [m for m in _each_metric(model) if m.name == name and type(m).__module__.startswith("keras.")]
    for word in (*(type(metric).__name__ for metric in stock), name):
        word = word.lower().replace("_", "")
        lower, higher = bool(LOWER_IS_BETTER.search(word)), bool(HIGHER_IS_BETTER.search(word))
        if lower != higher:
            return "min" if lower else "max"
    return None
