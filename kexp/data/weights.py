"""Class weights and the threshold: the settings for rare classes."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from kexp.data.target import Target
from kexp.errors import InputError, listed
from kexp.io.table import position_of
from kexp.settings import Settings

THRESHOLD_AIMS = ("f1", "balanced")


def class_weights(setting: str | Mapping[Any, float] | None, target: Target, y: np.ndarray) -> np.ndarray | None:
    """A weight for each class. `balanced` gives every class among these rows the same total."""
    if setting is None:
        return None
    if isinstance(setting, Mapping):
        given = {_code_of(label, target): weight for label, weight in setting.items()}
        return np.array([given.get(code, 1.0) for code in range(len(target.classes))], dtype=np.float64)
    counts = np.bincount(y, minlength=len(target.classes))
    return np.asarray(len(y) / np.count_nonzero(counts) / np.maximum(counts, 1))


def check_class_settings(settings: Settings, target: Target) -> None:
    _check_threshold(settings.threshold, target)
    weights = settings.class_weight
    if weights is None:
        return
    if target.kind not in ("binary", "multiclass"):
        raise InputError(f"--class-weight is for one target of classes, but the task is {target.kind}.")
    by_label = isinstance(weights, Mapping) and all(
        _code_of(label, target) is not None and _between(0, weight, np.inf) for label, weight in weights.items()
    )
    if not (weights == "balanced" if isinstance(weights, str) else by_label):
        raise InputError(
            f'class_weight (--class-weight) is {weights!r}; expected "balanced", or a dict of weights above 0 '
            f"for the classes {listed(target.classes)}."
        )


def _code_of(label: object, target: Target) -> int | None:
    return position_of(str(label), [str(known) for known in target.classes])


def _between(low: float, value: object, high: float) -> bool:
    return isinstance(value, Real) and low < float(value) < high


def _check_threshold(threshold: float | str, target: Target) -> None:
    if not (threshold in THRESHOLD_AIMS if isinstance(threshold, str) else _between(0, threshold, 1)):
        raise InputError(
            f"threshold (--threshold) is {threshold!r}; expected a probability between 0 and 1, f1 or balanced."
        )
    kinds = ("binary",) if isinstance(threshold, str) else ("binary", "multilabel")
    if threshold != 0.5 and target.kind not in kinds:
        raise InputError(f"--threshold {threshold} is for two classes, but the task is {target.kind}.")
