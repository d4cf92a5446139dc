"""Validation curves as numbers: their average, their best epoch, and the epoch each fold is scored at."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from kexp.settings import Mode

if TYPE_CHECKING:
    from kexp.data.splits import Fold

Floats = NDArray[np.float64]


def stack(curves: Iterable[ArrayLike], epochs: int = 0) -> Floats:
    """Folds by epochs. A fold that stopped early carries its last value forward."""
    rows = [np.asarray(curve, dtype=np.float64) for curve in curves]
    epochs = max(epochs, *map(len, rows))
    return np.stack([np.pad(row, (0, epochs - len(row)), mode="edge") for row in rows])


def as_cost(values: ArrayLike, mode: Mode) -> Floats:
    """The values turned so that lower is better, with an undefined one the worst."""
    cost = np.asarray(values, dtype=np.float64) * (1 if mode == "min" else -1)
    return np.where(np.isfinite(cost), cost, np.inf)


def best_epoch(curve: ArrayLike, mode: Mode) -> int:
    """The first epoch, counted from 1, at which the curve is best."""
    return int(as_cost(curve, mode).argmin()) + 1


def scoring_epochs(curves: Sequence[ArrayLike], repeats: Sequence[int], mode: Mode) -> list[int]:
    """For each fold, the best epoch of the other folds of its repeat, so that no row picks its own epoch.

    A fold that stopped before that epoch, or has no others to ask, is scored at its last.
    """
    stacked, epochs = stack(curves), []
    for fold, curve in enumerate(curves):
        others = [other for other, repeat in enumerate(repeats) if repeat == repeats[fold] and other != fold]
        last = np.size(curve)
        epochs.append(min(best_epoch(stacked[others].mean(axis=0), mode), last) if others else last)
    return epochs


def fold_curves(history: pd.DataFrame, column: str) -> Floats:
    """One column of a run's history, as folds by epochs."""
    return stack(fold[column] for _, fold in history.groupby(["repeat", "fold"]))


def average(history: pd.DataFrame) -> pd.DataFrame:
    """The mean over folds of every column of a history, indexed by epoch."""
    columns = history.columns.drop(["repeat", "fold", "epoch"])
    means = pd.DataFrame({column: fold_curves(history, column).mean(axis=0) for column in columns})
    return means.set_axis(pd.RangeIndex(1, len(means) + 1, name="epoch"))


def history_table(folds: Iterable["Fold"], histories: Iterable[Mapping[str, Sequence[float]]]) -> pd.DataFrame:
    """The histories of as many folds as have one, each epoch a row."""
    tables = [
        pd.DataFrame(
            {
                "repeat": fold.repeat,
                "fold": fold.number,
                "epoch": range(1, len(history["loss"]) + 1),
                **history,
            }
        )
        for fold, history in zip(folds, histories, strict=False)
    ]
    return pd.concat(tables, ignore_index=True)
