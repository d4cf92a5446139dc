"""What is predicted: the kind of task, its classes, and the truth as numbers."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from kexp.errors import InputError, listed
from kexp.io.table import folded

if TYPE_CHECKING:
    from kexp.data.dataset import Dataset

Label = str | int | float | bool
TargetKind = Literal["regression", "binary", "multiclass", "multilabel"]

MOST_CLASSES = 1000
MOST_GUESSED_CLASSES = 10


@dataclass(frozen=True)
class Target:
    """Model output 1 always means `classes[1]`; `positive` says which of two classes the scores are about.

    A multiclass target with several names was given one-hot.
    """

    names: tuple[str, ...]
    kind: TargetKind
    classes: tuple[Label, ...] = ()
    positive: int = 1

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.kind == "multiclass" else len(self.names)

    def encode(self, truth: pd.DataFrame) -> np.ndarray:
        """Class codes of shape (rows,), or for regression and multilabel floats of shape (rows, targets)."""
        truth = truth[list(self.names)]
        if self.kind == "regression":
            return truth.to_numpy(np.float64)
        codes = np.column_stack([self._codes(truth[name]) for name in self.names])
        if self.kind == "multilabel":
            return codes.astype(np.float64)
        return codes.argmax(axis=1) if len(self.names) > 1 else codes.ravel()

    def _codes(self, labels: pd.Series) -> np.ndarray:
        positions, found = pd.factorize(labels, use_na_sentinel=False)
        code_of = {label: code for code, label in enumerate(self.classes)}
        if unknown := [label for label in found if label not in code_of]:
            raise InputError(f'"{labels.name}" holds {listed(unknown)}; expected {listed(self.classes)}.')
        return np.array([code_of[label] for label in found], dtype=np.int64)[positions]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"names": list(self.names), "classes": list(self.classes)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Target":
        return cls(tuple(stored["names"]), stored["kind"], tuple(stored["classes"]), stored["positive"])


def describe_target(
    dataset: "Dataset", kind: Literal["regression", "classification"] | None = None, positive: Any = None
) -> Target:
    """With no `kind`, words, two values, or a few whole numbers that recur are taken as classes."""
    truth = dataset.truth
    names = tuple(truth.columns)
    for name in names:
        _check_values(truth[name])
    if kind == "regression" or (kind is None and not _looks_like_classes(truth)):
        target = _regression(truth)
    elif len(names) == 1:
        classes = _classes(truth[names[0]])
        target = Target(names, "binary" if len(classes) == 2 else "multiclass", classes)
    else:
        target = _several_labels(truth, from_arrays=not dataset.columns)
    return target if positive is None else _with_positive(target, positive)


def _is_numeric(values: pd.Series) -> bool:
    labels = values.cat.categories if isinstance(values.dtype, pd.CategoricalDtype) else values
    return pd.api.types.is_numeric_dtype(labels)


def _check_values(values: pd.Series) -> None:
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise InputError(f'the target "{values.name}" holds infinite values; expected finite numbers.')
    if values.nunique() < 2:
        raise InputError(
            f'the target "{values.name}" is {values.iloc[0]} in every row; expected at least two different '
            "values. Check --target."
        )


def _looks_like_classes(truth: pd.DataFrame) -> bool:
    if truth.shape[1] > 1:
        return bool((truth.nunique() == 2).all())
    values = truth.iloc[:, 0]
    distinct = values.unique()
    if values.dtype.kind not in "iuf" or len(distinct) == 2:
        return True
    few = len(distinct) <= min(MOST_GUESSED_CLASSES, len(values) / 2)
    return few and all(float(value).is_integer() for value in distinct)


def _regression(truth: pd.DataFrame) -> Target:
    for name, values in truth.items():
        if not _is_numeric(values):
            raise InputError(
                f'the target "{name}" holds words ({listed(list(values.unique()), 4)}), but regression needs '
                f'numbers. Use --kind classification with a loss for classes, or --column "{name}=number".'
            )
    return Target(tuple(truth.columns), "regression")


def _classes(values: pd.Series) -> tuple[Label, ...]:
    labels = [_plain(label) for label in values.unique()]
    # Half-star ratings are classes; measurements, which rarely recur, are not.
    fractional = any(isinstance(label, float) for label in labels)
    if fractional and len(labels) > max(2, min(2 * MOST_GUESSED_CLASSES, len(values) / 5)):
        raise InputError(
            f'the target "{values.name}" is continuous ({listed(labels, 4)}), but classification needs '
            "classes. Use --kind regression with a loss such as mse."
        )
    if len(labels) > min(MOST_CLASSES, max(2 * MOST_GUESSED_CLASSES, len(values) / 2)):
        raise InputError(
            f'the target "{values.name}" has {len(labels):,} classes in {len(values):,} rows; expected '
            f"classes that recur, {MOST_CLASSES:,} at most. Check --target, or use --kind regression."
        )
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


def _plain(label: Any) -> Label:
    """A label as JSON holds it, with whole numbers as integers."""
    value = label.item() if isinstance(label, np.generic) else label
    if not isinstance(value, Label):
        raise InputError(f"the target holds {value!r}; expected numbers, words or booleans as labels.")
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _several_labels(truth: pd.DataFrame, from_arrays: bool) -> Target:
    names = tuple(truth.columns)
    classes = _classes(truth[names[0]])
    for name in names:
        if len(classes) != 2 or _classes(truth[name]) != classes:
            raise InputError(
                f'the target "{name}" holds {listed(_classes(truth[name]), 4)}; expected the same two '
                "labels, such as 0 and 1, in every class target. For numbers use --kind regression."
            )
    if from_arrays and classes == (0, 1) and (truth.sum(axis=1) == 1).all():
        return Target(names, "multiclass", tuple(range(len(names))))
    return Target(names, "multilabel", classes)


def _with_positive(target: Target, positive: Any) -> Target:
    if target.kind != "binary":
        raise InputError(f"--positive picks one of two classes, but the task is {target.kind}. Leave it out.")
    spellings = {folded(positive), folded(positive).removesuffix(".0")}
    exact = [code for code, label in enumerate(target.classes) if label == positive]
    matches = exact or [code for code, label in enumerate(target.classes) if folded(label) in spellings]
    if not matches:
        raise InputError(f"--positive is {positive!r}; expected one of the classes {listed(target.classes)}.")
    return replace(target, positive=matches[0])
