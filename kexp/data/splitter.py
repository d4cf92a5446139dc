"""Running a user's scikit-learn splitter, and checking its folds against the other settings."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from kexp.data.dataset import Dataset
from kexp.data.groups import Ties
from kexp.data.target import Target
from kexp.errors import InputError
from kexp.settings import Settings

# A fold's training rows and its validation rows, as sorted positions in the dataset.
Sides = tuple[np.ndarray, np.ndarray]


def run_splitter(splitter: Any, rows: np.ndarray, dataset: Dataset, target: Target) -> list[Sides]:
    if dataset.times is not None:
        rows = rows[np.argsort(dataset.times[rows], kind="stable")]
    name, given = type(splitter).__name__, dataset.take(rows)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            pairs = splitter.split(given.features, target.encode(given.truth), given.groups)
            folds = [(np.sort(rows[train]), np.sort(rows[validation])) for train, validation in pairs]
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"{name} could not split the {len(rows):,} rows outside the test: {error}\n"
            "Expected a scikit-learn splitter. Groups come from --group; --test-size 0 gives it all rows."
        ) from error
    if not folds:
        raise InputError(f"{name} made no folds; expected at least one.")
    if not all(len(side) for sides in folds for side in sides) or _parts(np.arange(len(dataset)), folds):
        raise InputError(
            f"{name} made a fold whose training and validation rows overlap or are empty; "
            "expected two separate sets of rows."
        )
    return folds


def judge_splitter(folds: Sequence[Sides], dataset: Dataset, ties: Ties, settings: Settings) -> list[str]:
    """A splitter is used as given, unless it breaks what another setting asked for."""
    times, groups = dataset.times, dataset.groups
    if times is not None and any(times[train].max() > times[validation].min() for train, validation in folds):
        raise InputError(
            "the splitter validates on rows earlier than it trains on, against --time. "
            "Use TimeSeriesSplit, or leave out the splitter or --time."
        )
    if settings.group and groups is not None and _parts(groups, folds):
        raise InputError(
            f'the splitter parts rows with the same "{settings.group}", against --group. '
            "Use one that takes groups, such as GroupKFold, or leave out the splitter or --group."
        )
    if _parts(ties.units, folds):
        return [
            f"The splitter validates on rows that have {ties.relative} among their training rows, which "
            "flatters the cross-validated score. The test rows are not affected."
        ]
    return []


def _parts(codes: np.ndarray, folds: Sequence[Sides]) -> bool:
    """Whether any fold has rows with the same code on both of its sides."""
    return any(np.isin(codes[validation], codes[train]).any() for train, validation in folds)
