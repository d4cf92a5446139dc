"""From typed columns to model inputs: numbers, then date features, missing flags and one-hot columns.

A layout fixes the inputs for a whole run. An encoder adds what one fold learned from its own training rows.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kexp.errors import InputError
from kexp.io.table import folded
from kexp.settings import Scale
from kexp.startup import cores

if TYPE_CHECKING:
    from kexp.data.dataset import Dataset

Features = pd.DataFrame | np.ndarray

# Dates are counted in years from 2000, which keeps them small even when nothing is scaled.
_ORIGIN, _YEAR = np.datetime64("2000-01-01", "us"), 365.2425
_CYCLE_DAYS = {"year": _YEAR, "week": 7.0, "day": 1.0}

MOST_LEVELS, FEWEST_CAPPED_LEVELS = 100, 10
MOST_ONE_HOT_CELLS = 200_000_000
_CELLS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Layout:
    """`dates` maps a column to its cycles, `levels` one to its own slots, and `pooled` ones have one more.

    Levels are matched whatever their case, except in the `exact` columns.
    """

    scale: Scale = "none"
    numbers: tuple[str, ...] = ()
    dates: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    flagged: tuple[str, ...] = ()
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    pooled: tuple[str, ...] = ()
    exact: tuple[str, ...] = ()
    array_shape: tuple[int, ...] | None = None

    @cached_property
    def inputs(self) -> tuple[tuple[str, str], ...]:
        """The column and the name of each input, in order. Arrays have names only if their rows are flat."""
        if self.array_shape is not None:
            count = self.array_shape[0] if len(self.array_shape) == 1 else 0
            return tuple((f"x_{number}", f"x_{number}") for number in range(1, count + 1))
        inputs = [(column, column) for column in self.measured]
        for column, cycles in self.dates.items():
            inputs += [(column, f"{column} ({cycle} {wave})") for cycle in cycles for wave in ("sin", "cos")]
        inputs += [(column, f"{column} (missing)") for column in self.flagged]
        for column, levels in self.levels.items():
            inputs += [(column, f"{column}={level}") for level in levels]
            inputs += [(column, f"{column} (other)")] * (column in self.pooled)
        return tuple(inputs)

    @property
    def measured(self) -> tuple[str, ...]:
        """The columns that are filled and scaled."""
        return (*self.numbers, *self.dates)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for _, name in self.inputs)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array_shape or (len(self.inputs),)

    def fit(self, features: Features, rows: np.ndarray) -> "Encoder":
        """Fill values, scaling and ranges, from these rows alone."""
        if not isinstance(features, pd.DataFrame):
            cells = features.reshape(len(features), -1)
            low, high = float(cells.min(axis=1)[rows].min()), float(cells.max(axis=1)[rows].max())
            return Encoder(self, {"x": Scaling(0.0, 0.0, 1.0, low, high)})
        columns = [_measure(features[name]) for name in self.measured]
        scalings = _on_threads(lambda values: _scaling(values[rows], self.scale), columns, len(rows))
        return Encoder(self, dict(zip(self.measured, scalings, strict=True)))


@dataclass(frozen=True)
class Scaling:
    """A column's input is (value - centre) / spread, with `fill` for a gap. It ran from `low` to `high`."""

    fill: float
    centre: float
    spread: float
    low: float
    high: float


@dataclass(frozen=True)
class Encoder:
    layout: Layout
    scalings: Mapping[str, Scaling]

    @property
    def spans(self) -> dict[str, np.ndarray]:
        """The input positions that each column feeds."""
        positions: dict[str, list[int]] = {}
        for position, (column, _) in enumerate(self.layout.inputs):
            positions.setdefault(column, []).append(position)
        return {column: np.array(span) for column, span in positions.items()}

    def transform(self, features: Features) -> np.ndarray:
        """Model inputs, as C-contiguous float32."""
        layout = self.layout
        if layout.array_shape is not None or not isinstance(features, pd.DataFrame):
            return _checked_array(features, layout)
        inputs = np.zeros((len(features), *layout.shape), dtype=np.float32)
        self._write_measured(features, inputs)
        position = len(layout.measured)
        for column, cycles in layout.dates.items():
            days = _measure(features[column]) * _YEAR
            for cycle in cycles:
                for wave in (np.sin, np.cos):
                    inputs[:, position] = np.nan_to_num(wave(2 * np.pi / _CYCLE_DAYS[cycle] * days))
                    position += 1
        for column in layout.flagged:
            inputs[:, position] = _missing(features[column])
            position += 1
        for column, levels in layout.levels.items():
            slots = _slots(features[column], levels, column in layout.pooled, column in layout.exact)
            rows = np.flatnonzero(slots >= 0)
            inputs[rows, position + slots[rows]] = 1
            position += len(levels) + (column in layout.pooled)
        return inputs

    def _write_measured(self, features: pd.DataFrame, inputs: np.ndarray) -> None:
        """Columns become rows a block at a time, which stays in the cache and needs no second copy."""
        names = self.layout.measured
        if not names:
            return
        columns, scalings = [_measure(features[n]) for n in names], [self.scalings[n] for n in names]
        fill, centre, spread = np.array([(s.fill, s.centre, s.spread) for s in scalings]).T[:, :, None]
        step, largest = max(_CELLS_AT_ONCE // len(names), 512), np.finfo(np.float32).max

        def write(start: int) -> None:
            block = np.stack([values[start : start + step] for values in columns])
            np.copyto(block, fill, where=~np.isfinite(block))
            block -= centre
            block /= spread
            inputs[start : start + step, : len(names)] = block.clip(-largest, largest, out=block).T

        _on_threads(write, range(0, len(inputs), step), _CELLS_AT_ONCE)

    def far_outside(self, features: Features) -> dict[str, int]:
        """By column, the rows that lie beyond the training range by more than its own width."""
        counts = {}
        for column, seen in self.scalings.items():
            if isinstance(features, pd.DataFrame) and self.layout.array_shape is None:
                values = _measure(features[column])
            else:
                values = self.transform(features)
            width = seen.high - seen.low
            far = (values < seen.low - width) | (values > seen.high + width)
            counts[column] = int(far.any(axis=tuple(range(1, far.ndim))).sum())
        return {column: count for column, count in counts.items() if count}

    def to_dict(self) -> dict[str, Any]:
        layout = self.layout
        return {
            "scale": layout.scale,
            "numbers": list(layout.numbers),
            # Lists, not objects: the order of the inputs must survive a JSON writer that sorts keys.
            "dates": [[column, list(cycles)] for column, cycles in layout.dates.items()],
            "flagged": list(layout.flagged),
            "levels": [[column, list(levels)] for column, levels in layout.levels.items()],
            "pooled": list(layout.pooled),
            "exact": list(layout.exact),
            "array_shape": layout.array_shape and list(layout.array_shape),
            "scalings": {column: asdict(scaling) for column, scaling in self.scalings.items()},
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Encoder":
        layout = Layout(
            scale=stored["scale"],
            numbers=tuple(stored["numbers"]),
            dates={column: tuple(cycles) for column, cycles in stored["dates"]},
            flagged=tuple(stored["flagged"]),
            levels={column: tuple(levels) for column, levels in stored["levels"]},
            pooled=tuple(stored["pooled"]),
            exact=tuple(stored.get("exact", ())),
            array_shape=stored["array_shape"] and tuple(stored["array_shape"]),
        )
        return cls(layout, {column: Scaling(**scaling) for column, scaling in stored["scalings"].items()})


def plan_layout(dataset: "Dataset", rows: np.ndarray, scale: Scale) -> Layout:
    """The inputs that these rows call for. No label is looked at."""
    features = dataset.features
    if not isinstance(features, pd.DataFrame):
        return Layout(array_shape=features.shape[1:])
    numbers, dates, categories = (
        [column.name for column in dataset.columns if column.kind == kind] for kind in ("number", "date", "category")
    )
    affordable = MOST_ONE_HOT_CELLS // max(len(rows) * len(categories), 1)
    most = min(max(affordable, FEWEST_CAPPED_LEVELS), MOST_LEVELS)
    exact = tuple(column.name for column in dataset.columns if column.exact)
    plans = {name: _plan_levels(features[name].take(rows), most, name in exact) for name in categories}
    return Layout(
        scale=scale,
        numbers=tuple(numbers),
        dates={name: _cycles(_measure(features[name])[rows] * _YEAR) for name in dates},
        flagged=tuple(name for name in features.columns if _missing(features[name])[rows].any()),
        levels={name: levels for name, (levels, _) in plans.items()},
        pooled=tuple(name for name, (_, pooled) in plans.items() if pooled),
        exact=exact,
    )


def _on_threads(work: Callable[[Any], Any], items: Sequence[Any], cells: int) -> list[Any]:
    """NumPy frees the GIL, so a table's columns or blocks can share the cores, if each has many `cells`."""
    with ThreadPoolExecutor(min(cores(), 4)) as threads:
        return list((threads.map if len(items) > 8 and cells > 20_000 else map)(work, items))


def _plan_levels(values: pd.Series, most: int, exact: bool) -> tuple[tuple[str, ...], bool]:
    """The levels with an input of their own, and whether the others need a pool."""
    counts = values.value_counts().sort_index()
    counts = counts[counts > 0].sort_values(ascending=False, kind="stable")
    # Rare is under 5 rows and under 1% of them, so a tiny table keeps every level. A pool of one is no pool.
    common = int((counts >= min(5, len(values) / 100)).sum())
    pooled = len(counts) > most or len(counts) - common > 1
    kept = counts.index[: min(common, most - 1)] if pooled else counts.index
    spelling = {_key(level, exact): str(level) for level in reversed(kept)}
    return tuple(sorted(spelling.values())), pooled


def _cycles(days: np.ndarray) -> tuple[str, ...]:
    """The cycles that the dates cover in full, and are fine enough to show."""
    distinct = np.unique(days[np.isfinite(days)])
    if len(distinct) < 2:
        return ()
    span, step = np.ptp(distinct), np.diff(distinct).min()
    return tuple(cycle for cycle, length in _CYCLE_DAYS.items() if span >= 0.9 * length > 1.5 * step)


def _measure(values: pd.Series) -> np.ndarray:
    if values.dtype.kind == "M":
        return np.asarray((values.to_numpy("datetime64[us]") - _ORIGIN) / np.timedelta64(1, "D") / _YEAR)
    return values.to_numpy(np.float64)


def _missing(values: pd.Series) -> np.ndarray:
    return ~np.isfinite(values.to_numpy(np.float64)) if values.dtype.kind == "f" else values.isna().to_numpy()


def _scaling(values: np.ndarray, scale: Scale) -> Scaling:
    present = np.isfinite(values)
    if not present.any():
        return Scaling(0.0, 0.0, 1.0, 0.0, 0.0)
    fill = _median(values[present])
    values = np.where(present, values, fill)
    low, high = float(values.min()), float(values.max())
    centre, spread = 0.0, 1.0
    if scale == "standard":
        # In units of the largest value, so that squares neither overflow nor vanish.
        unit = max(-low, high) or 1.0
        values /= unit
        centre, spread = float(values.mean()) * unit, float(values.std()) * unit
    elif scale == "minmax":
        centre, spread = low, high - low
    return Scaling(fill, centre, 1.0 if math.isclose(low, high, rel_tol=1e-14) else spread, low, high)


def _median(values: np.ndarray) -> float:
    """Reorders the values. `np.median` places three of them at once, which NumPy does without vector instructions."""
    half = len(values) // 2
    values.partition(half)
    return float(values[half] if len(values) % 2 else values[:half].max() / 2 + values[half] / 2)


def _key(level: object, exact: bool) -> str:
    return str(level) if exact else folded(level)


def _slots(values: pd.Series, levels: tuple[str, ...], pooled: bool, exact: bool) -> np.ndarray:
    """Each row's one-hot position, or -1 for none: a missing cell, or an unknown level with no pool."""
    codes, found = pd.factorize(values)
    slot_of = {_key(level, exact): slot for slot, level in enumerate(levels)}
    other = len(levels) if pooled else -1
    return np.array([*(slot_of.get(_key(level, exact), other) for level in found.tolist()), -1])[codes]


def _checked_array(features: Features, layout: Layout) -> np.ndarray:
    if layout.array_shape is None:
        raise InputError("the model was trained on a table, but was given an array; expected a DataFrame.")
    try:
        inputs = np.ascontiguousarray(features, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"the model was trained on an array; expected numbers only ({error}).") from error
    inputs = inputs[:, None] if inputs.ndim == 1 and layout.shape == (1,) else inputs
    if inputs.shape[1:] != layout.shape:
        raise InputError(f"the array has rows of shape {inputs.shape[1:]}; expected {layout.shape}, as in training.")
    if not np.isfinite(inputs).all():
        raise InputError("the array holds NaN or infinite values; expected finite numbers. Fill them in.")
    return inputs
