"""The test rows, held out first, and the folds of the rest."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kexp.data.dataset import Dataset
from kexp.data.groups import Ties, find_ties
from kexp.data.splitter import Sides, judge_splitter, run_splitter
from kexp.data.stratify import deal
from kexp.data.target import Target
from kexp.errors import InputError, listed
from kexp.settings import Settings


@dataclass(frozen=True)
class Fold:
    """Sorted positions in the dataset. `repeat` and `number` count from 1."""

    repeat: int
    number: int
    train: np.ndarray
    validation: np.ndarray


@dataclass(frozen=True)
class Split:
    train: np.ndarray
    test: np.ndarray
    folds: tuple[Fold, ...]
    notes: tuple[str, ...] = ()


def split_rows(dataset: Dataset, target: Target, settings: Settings, splitter: Any = None) -> Split:
    """Depends on no seed but `split_seed`. A scikit-learn `splitter` makes the folds, not the test."""
    if settings.repeats > 1 and (splitter is not None or dataset.times is not None):
        cause = "--time" if splitter is None else "a splitter"
        raise InputError(f"--repeats is {settings.repeats}, but {cause} fixes the folds; leave --repeats out.")
    ties, classes = find_ties(dataset), _strata(dataset, target)
    train, test, notes = _hold_out(dataset, classes, ties, settings)
    if splitter is not None:
        sides = run_splitter(splitter, train, dataset, target)
        notes += judge_splitter(sides, dataset, ties, settings)
    elif dataset.times is not None:
        sides = list(_time_folds(train, dataset.times, ties, settings.folds))
    else:
        sides = list(_shuffled_folds(train, classes, ties, settings))
    folds = tuple(_numbered(sides, len(dataset)))
    _check_weights(dataset, test, folds)
    if target.kind in ("binary", "multiclass"):
        notes += _judge_classes(target, classes, train, folds)
    sizes = [len(fold.validation) for fold in folds]
    if max(sizes) > 3 * min(sizes):
        notes.append(f"The folds are uneven: they validate on {min(sizes):,} to {max(sizes):,} rows.")
    return Split(train, test, folds, (*ties.notes, *notes))


def _strata(dataset: Dataset, target: Target) -> np.ndarray:
    """What to spread evenly: the class, or of several labels the rarest that a row has."""
    if target.kind == "regression":
        return np.zeros(len(dataset), dtype=np.int64)
    encoded = target.encode(dataset.truth)
    if target.kind == "multilabel":
        return np.where(encoded.any(axis=1), (encoded / encoded.sum(axis=0)).argmax(axis=1), target.outputs)
    return encoded


def _hold_out(
    dataset: Dataset, classes: np.ndarray, ties: Ties, settings: Settings
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    everything = np.arange(len(dataset))
    # Rounding first keeps 0.07 × 100, which is a hair over 7 in floats, from becoming 8.
    wanted = math.ceil(round(settings.test_size * len(dataset), 6))
    if dataset.given_test is not None:
        test = dataset.given_test
        rest = np.setdiff1d(everything, test, assume_unique=True)
        _check_given_test(dataset, rest, test)
        train = ties.apart(rest, test)
    elif not wanted:
        return everything, everything[:0], []
    elif dataset.times is not None:
        train, rest = _cut_in_time(everything, dataset.times, np.array([len(dataset) - wanted]), "--test-size")
        test = ties.unseen(rest, train)
    else:
        held = _shuffled_test(classes, ties.units, wanted, settings)
        test, train = everything[held], ties.apart(everything[~held], everything[held])
    aside = len(dataset) - len(train) - len(test)
    note = f"{aside:,} rows are set aside, so that no test row has {ties.relative} among the training rows."
    return train, test, [note] if aside else []


def _check_given_test(dataset: Dataset, train: np.ndarray, test: np.ndarray) -> None:
    if dataset.groups is not None and (shared := np.isin(dataset.groups[test], dataset.groups[train]).sum()):
        name = dataset.column_in("group")
        raise InputError(
            f'{shared:,} of the {len(test):,} test rows (--test-data) share their "{name}" with training '
            "rows; expected new groups only. Remove them, or to score on known groups use "
            f'--allow "{name}" and no --group.'
        )
    if dataset.times is not None and (early := (dataset.times[test] <= dataset.times[train].max()).sum()):
        raise InputError(
            f"{early:,} of the {len(test):,} test rows (--test-data) are not later than every training "
            f'row in "{dataset.column_in("time")}"; expected later rows. Remove them, or leave --time out.'
        )


def _shuffled_test(classes: np.ndarray, units: np.ndarray, wanted: int, settings: Settings) -> np.ndarray:
    """Which rows are held out. A class with fewer rows than folds has none to spare."""
    rng = np.random.default_rng([settings.split_seed, 0])
    rare = np.isin(units, units[np.bincount(classes)[classes] < settings.folds])
    open_rows = np.flatnonzero(~rare if (~rare).sum() > 2 * wanted else np.ones_like(rare))
    share = min(wanted / len(open_rows), 1 - 1e-9)
    held = np.zeros(len(units), dtype=bool)
    held[open_rows] = deal(units[open_rows], classes[open_rows], np.array([1 - share, share]), rng) == 1

    # With only a few groups, the share gives way: one group at least, and enough left for the folds.
    sizes = np.bincount(units)
    if not held.any():
        return np.asarray(units == units[sizes[units].argmin()])
    tested = np.unique(units[held])
    spare = max(int(np.count_nonzero(sizes)) - settings.folds, 1)
    if len(tested) > spare and sizes.max() > 1:
        return np.isin(units, tested[np.argsort(-sizes[tested], kind="stable")[:spare]])
    return held


def _shuffled_folds(train: np.ndarray, classes: np.ndarray, ties: Ties, settings: Settings) -> Iterator[Sides]:
    count, units = settings.folds, ties.units[train]
    if (available := len(np.unique(units))) < count:
        raise InputError(
            f"--folds is {count}, but only {available:,} {ties.unit_name} are left beside the test rows; "
            "expected at least one for each fold. Use fewer --folds, or fewer test rows (--test-size)."
        )
    for repeat in range(1, settings.repeats + 1):
        rng = np.random.default_rng([settings.split_seed, repeat])
        parts = deal(units, classes[train], np.full(count, 1 / count), rng)
        for part in range(count):
            validation = train[parts == part]
            yield ties.apart(train[parts != part], validation), validation


def _cut_in_time(rows: np.ndarray, times: np.ndarray, wanted: np.ndarray, flag: str) -> list[np.ndarray]:
    """Blocks of rows from early to late, cut between timestamps as near the wanted row counts as can be."""
    _, moment_of, counts = np.unique(times[rows], return_inverse=True, return_counts=True)
    ends = counts.cumsum()[:-1]
    if len(ends) < len(wanted):
        raise InputError(
            f"the --time column has {len(counts):,} different value(s) to split on, but {flag} needs "
            f"{len(wanted) + 1}. Use a finer time column, or lower {flag}."
        )
    nearest = np.searchsorted((ends[:-1] + ends[1:]) / 2, wanted)
    # Where one timestamp spans several wanted cuts, they move apart so that no block is empty.
    steps = np.arange(len(wanted))
    cuts = np.minimum(np.maximum.accumulate(nearest - steps), len(ends) - len(wanted)) + steps
    block_of = np.searchsorted(cuts, moment_of)
    return [rows[block_of == block] for block in range(len(wanted) + 1)]


def _time_folds(train: np.ndarray, times: np.ndarray, ties: Ties, count: int) -> Iterator[Sides]:
    """An expanding window: each fold trains on everything before its own block."""
    wanted = len(train) - len(train) // (count + 1) * np.arange(count, 0, -1)
    blocks = _cut_in_time(train, times, wanted, "--folds")
    for number in range(1, count + 1):
        past = np.sort(np.concatenate(blocks[:number]))
        validation = ties.unseen(blocks[number], past)
        yield ties.apart(past, validation), validation


def _numbered(sides: Iterable[Sides], rows: int) -> Iterator[Fold]:
    """A new repeat begins whenever a row would be validated a second time."""
    repeat, number, validated = 1, 0, np.zeros(rows, dtype=bool)
    for train, validation in sides:
        if validated[validation].any():
            repeat, number, validated = repeat + 1, 0, np.zeros(rows, dtype=bool)
        number += 1
        validated[validation] = True
        yield Fold(repeat, number, train, validation)


def _check_weights(dataset: Dataset, test: np.ndarray, folds: tuple[Fold, ...]) -> None:
    """Rows that all weigh nothing can be neither learned from nor scored."""
    weights, sides = dataset.weights, [test, *(side for fold in folds for side in (fold.train, fold.validation))]
    if weights is not None and any(len(rows) and not weights[rows].any() for rows in sides):
        raise InputError(
            f'"{dataset.column_in("weight")}" (--weight) is 0 in every row of a fold or of the test; expected some '
            "weight in each. Remove the rows that weigh nothing, or use fewer --folds."
        )


def _judge_classes(target: Target, classes: np.ndarray, train: np.ndarray, folds: tuple[Fold, ...]) -> list[str]:
    counts = np.bincount(classes[train], minlength=len(target.classes))
    for fold in folds:
        if np.ptp(classes[fold.train]) == 0:
            found = [f"{label} ({count:,} rows)" for label, count in zip(target.classes, counts, strict=True)]
            only = target.classes[classes[fold.train[0]]]
            raise InputError(
                f"fold {fold.number} would train on the class {only} alone; "
                f"expected two or more. Classes: {listed(found)}. Add rows of the others, or check --folds, "
                "--group and --time."
            )
    per_repeat = max(fold.number for fold in folds)
    rare = [f"{target.classes[code]} ({counts[code]})" for code in np.flatnonzero(counts < per_repeat)]
    note = (
        f"Classes with fewer training rows than the {per_repeat} folds: {listed(rare)}. "
        "Some folds have none of their rows, so their own scores say little."
    )
    return [note] if rare else []
