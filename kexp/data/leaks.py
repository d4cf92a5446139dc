"""Stopping a run in which a feature gives the target away.

Only exact relations count, so that a strong predictor passes, and only those too unlikely to be luck.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.special import gammaln

from kexp.data.dataset import Dataset
from kexp.data.duplicates import as_numbers, find_duplicates
from kexp.data.target import Target
from kexp.errors import InputError
from kexp.io.table import folded
from kexp.settings import Settings, as_names

MOST_ROWS, MOST_ROWS_IF_WIDE, WIDE = 2000, 500, 200
# The log of the chance that an unrelated table is stopped.
LOG_LUCK = float(np.log(1e-4))
# Fewer rows for each level than this, and a column could name the target by naming the row.
ROWS_PER_LEVEL = 5
MOST_PARTS = 6
MOST_TRIED_PARTS = 24


def check_leaks(dataset: Dataset, target: Target, rows: np.ndarray, settings: Settings) -> None:
    """Raise if, on these rows, a feature reproduces the target or a few add up to it."""
    allowed = {folded(name) for name in as_names(settings.allow)}
    kinds = {column.name: column.kind for column in dataset.columns if folded(column.name) not in allowed}
    if not kinds:
        return
    checked = _independent_rows(dataset, target, rows)
    assert isinstance(checked.features, pd.DataFrame)
    # The time column cannot be left out, and a target that only ever grows follows it.
    kinds.pop(dataset.column_in("time") or "", None)
    columns = {name: as_numbers(checked.features[name]) for name in kinds}
    # Numbers too large or too small to square match nothing.
    with np.errstate(all="ignore"):
        found = [leak for name in target.names for leak in _leaks(checked.truth[name], columns, kinds, target)]
    if found:
        raise _leak_error(found)


def _leaks(
    truth: pd.Series, columns: dict[str, np.ndarray], kinds: Mapping[str, str], target: Target
) -> Iterator[tuple[list[str], str]]:
    """The columns of each leak into one target, with what was found."""
    is_number = truth.dtype.kind in "iuf"
    y = truth.to_numpy(np.float64) if is_number else pd.factorize(truth)[0].astype(np.float64)
    numbers = {name: x for name, x in columns.items() if is_number and kinds[name] == "number"}
    innocent = dict(numbers)
    for name, x in columns.items():
        how = _transform(x, y, target, len(columns)) if name in numbers else None
        if how is None or _is_weighted_sum(x, y, numbers):
            how = _relabelling(x, y, kinds[name], target, len(columns))
        if how is not None:
            innocent.pop(name, None)
            yield [name], f'"{name}" {how} the target "{truth.name}"'
    if parts := _parts(innocent, y):
        formula = " ".join(f'{"+" if sign > 0 else "-"} "{part}"' for part, sign in parts.items())
        yield list(parts), f'{formula.removeprefix("+ ")} equals the target "{truth.name}"'


def _leak_error(found: list[tuple[list[str], str]]) -> InputError:
    names = dict.fromkeys(name for columns, _ in found for name in columns)
    drop, allow = (" ".join(f'{flag} "{name}"' for name in names) for flag in ("--drop", "--allow"))
    return InputError(
        "; ".join(finding for _, finding in found) + ", so the score would mean nothing.\n"
        f"Leave out what is not known before the target is: {drop}\nOr, if it is known: {allow}"
    )


def _independent_rows(dataset: Dataset, target: Target, rows: np.ndarray) -> Dataset:
    """A bounded sample with every class in it, less the rows that only repeat another's evidence."""
    most = MOST_ROWS if len(dataset.columns) < WIDE else MOST_ROWS_IF_WIDE
    if len(rows) > most:
        keys = np.random.default_rng(0).exponential(size=len(rows))
        if target.kind in ("binary", "multiclass"):
            classes = target.encode(dataset.truth)[rows]
            keys *= np.bincount(classes)[classes]
        rows = rows[np.argpartition(keys, most)[:most]]
    dataset = dataset.take(rows)
    if (copies := find_duplicates(dataset)) is not None:
        dataset = dataset.take(np.unique(copies, return_index=True)[1])
    if dataset.groups is not None and (dataset.truth.groupby(dataset.groups).nunique() == 1).all(axis=None):
        firsts = np.unique(dataset.groups, return_index=True)[1]
        # Too few groups could prove nothing, not even a plain copy.
        dataset = dataset.take(firsts) if len(firsts) >= 20 else dataset
    return dataset


def _relabelling(x: np.ndarray, y: np.ndarray, kind: str, target: Target, tried: int) -> str | None:
    """How `x` names the target, if it does. Numbers must match one to one: a threshold on them is no leak."""
    present = ~np.isnan(x)
    if not present.all() and _determines(present, y, tried, one_to_one=True):
        return "is missing for exactly one value of"
    if kind == "category" or (kind == "number" and target.kind != "regression"):
        return "is a relabelling of" if _determines(x[present], y[present], tried, kind == "number") else None
    return None


def _determines(x: np.ndarray, y: np.ndarray, tried: int, one_to_one: bool) -> bool:
    codes, levels = pd.factorize(x)
    if not 2 <= len(levels) <= len(x) / ROWS_PER_LEVEL:
        return False
    lookup = np.empty(len(levels))
    lookup[codes] = y
    values = len(np.unique(lookup))
    if (lookup[codes] != y).any() or (one_to_one and values != len(levels)):
        return False
    ways = gammaln(values + 1) if values == len(levels) else len(levels) * np.log(values)
    return bool(_log_chance(y) + ways + np.log(tried) < LOG_LUCK)


def _log_chance(*columns: np.ndarray) -> float:
    """The log of the chance that shuffling the rows of these columns leaves them as they are."""
    counts = np.unique(np.column_stack(columns), axis=0, return_counts=True)[1]
    return float(gammaln(counts + 1).sum() - gammaln(counts.sum() + 1))


def _transform(x: np.ndarray, y: np.ndarray, target: Target, tried: int) -> str | None:
    """How the numbers `x` follow from the target, if they do, give or take rounding."""
    x, y = x[np.isfinite(x)], y[np.isfinite(x)]
    if len(x) < 3 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    if _unexplained(x, y) < 1e-6:
        how = "is a copy of" if np.array_equal(x, y) else "is a rescaling of"
    elif target.kind == "regression" and (_rises_with(x, y) or _rises_with(-x, y)):
        how = "is a monotone transform of"
    else:
        return None
    # Fisher's exact probability of this pairing, in either direction.
    chance = _log_chance(x) + _log_chance(y) - _log_chance(x, y) + np.log(2 * tried)
    return how if chance < LOG_LUCK else None


def _unexplained(x: np.ndarray, y: np.ndarray) -> float:
    """The share of the variance of `y` that a straight line in `x` leaves."""
    x, y = x - x.mean(), y - y.mean()
    x, y = x / abs(x).max(), y / abs(y).max()
    return float(1 - (x @ y) ** 2 / (x @ x) / (y @ y))


def _rises_with(x: np.ndarray, y: np.ndarray) -> bool:
    """No two rows disagree on the order, and neither column is just a few steps of the other."""
    if x[y.argmin()] > x[y.argmax()] or (np.diff(y[np.lexsort((y, x))]) < 0).any():
        return False
    return _unexplained(pd.Series(x).rank().to_numpy(), pd.Series(y).rank().to_numpy()) < 0.02


def _is_weighted_sum(x: np.ndarray, y: np.ndarray, numbers: dict[str, np.ndarray]) -> bool:
    """Whether `x` merely has by far the largest weight in a linear function of several columns."""
    complete = [values for values in numbers.values() if np.isfinite(values).all()]
    if not np.isfinite(x).all() or not 1 < len(complete) < len(y) / 2:
        return False
    alone = _unexplained(x, y)
    if not 1e-12 < alone < 1e-2:
        return False
    # Other copies of the target would explain it too, and must not excuse this one.
    others = [values for values in complete if np.ptp(values) and _unexplained(values, y) > 0.1]
    if not others:
        return False
    without, together = (_fit(np.column_stack(used), y)[1].var() / y.var() for used in (others, [x, *others]))
    return bool(4 * together < alone < without)


def _fit(columns: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least-squares weights, and what they leave of `y`."""
    centred, y = columns - columns.mean(axis=0), y - y.mean()
    spread = np.maximum(centred.std(axis=0), 1e-12)
    weights = np.linalg.lstsq(centred / spread, y)[0] / spread
    return weights, y - centred @ weights


def _parts(numbers: dict[str, np.ndarray], y: np.ndarray) -> dict[str, int]:
    """A few columns, each added or subtracted once, that give `y`; empty if there are none."""
    if len(numbers) < 2:
        return {}
    names, columns = list(numbers), np.column_stack(list(numbers.values()))
    for chosen, weights in _pursuit(columns, y):
        signs = np.round(weights)
        parts, signs = chosen[signs != 0], signs[signs != 0]
        if 2 <= len(parts) <= MOST_PARTS and (abs(signs) == 1).all():
            present = np.isfinite(columns[:, parts]).all(axis=1)
            chance = _log_chance(y[present]) + len(parts) * np.log(2 * len(names))
            if chance < LOG_LUCK and _adds_up(columns[present][:, parts] * signs, y[present]):
                order = np.lexsort((parts, -signs))
                return {names[parts[term]]: int(signs[term]) for term in order}
    return {}


def _pursuit(columns: np.ndarray, y: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Ever larger least-squares fits, each with the column that best explains what the last one left."""
    present = np.isfinite(columns)
    means = np.where(present, columns, 0).sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    # What each column adds to those already chosen, with missing cells at the mean.
    news = np.where(present, columns - means, 0)
    news /= np.maximum(np.linalg.norm(news, axis=0), 1e-300)
    chosen: list[int] = []
    rows = np.ones(len(y), dtype=bool)
    for _ in range(min(MOST_TRIED_PARTS, columns.shape[1])):
        lengths = np.sqrt(np.einsum("ij,ij->j", news, news))
        usable = (lengths > 1e-6) & (present[rows].sum(axis=0) > 2 * len(chosen) + 4)
        usable[chosen] = False
        if not usable.any():
            return
        best = int(np.argmax(np.where(usable, abs(y @ news) / np.maximum(lengths, 1e-6), -1)))
        chosen.append(best)
        rows &= present[:, best]
        direction = news[:, best] / lengths[best]
        news -= np.outer(direction, direction @ news)
        yield np.array(chosen), _fit(columns[:, chosen][rows], y[rows])[0]


def _adds_up(terms: np.ndarray, y: np.ndarray) -> bool:
    """Whether the terms sum to `y`, as nearly as the rounding of each allows."""
    rounding = sum(_last_digit(values) / 2 for values in (*terms.T, y)) + 1e-6 * abs(terms).max()
    return bool(abs(terms.sum(axis=1) - y).max() <= min(rounding, 0.05 * y.std()))


def _last_digit(values: np.ndarray) -> float:
    return next((10.0**-places for places in range(7) if (values.round(places) == values).all()), 0.0)
