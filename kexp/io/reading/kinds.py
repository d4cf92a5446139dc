"""Decides whether a column is a number, category, date, text, id or constant, and says why."""

import dataclasses
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kexp.io.reading.dates import COMPACT_DATE, DATE, MOMENT, RECENT_SERIALS, parse_dates, parse_serials
from kexp.io.reading.labels import BLANKS, GAPS, Distinct
from kexp.io.reading.names import named_like_date, named_like_id, surely_an_id
from kexp.io.reading.numbers import CODE, CURRENCY, NUMBER, in_ascii, parse_numbers
from kexp.io.reading.parsed import Parsed
from kexp.io.table import ColumnKind
from kexp.settings import Reading

NO_VALUES = "no values"

_MOSTLY = 0.9  # of a column's cells, for it to be numbers or dates with strays
_UNIQUE = 0.95  # of a column's cells, for it to identify rows
_FEW = 12  # distinct values that may be the steps of a scale


@dataclass(frozen=True)
class Guess:
    """A column's kind, with its cells as numbers or dates if it is one of those, or else as labels."""

    kind: ColumnKind
    reason: str
    content: Parsed | Distinct


def typed_values(values: pd.Series, kind: str) -> Parsed | None:
    """The column as it is, if its dtype already makes it a number or a date as `kind` asks."""
    if kind == "date" and values.dtype.kind == "M":
        moments = pd.to_datetime(values, utc=True).dt.tz_localize(None)
        return Parsed.of_values(moments.to_numpy(MOMENT))
    if kind == "number" and values.dtype.kind in "iufbm":
        numbers = values.dt.total_seconds() if values.dtype.kind == "m" else values
        return Parsed.of_values(numbers.to_numpy(np.float64, na_value=np.nan))
    return None


def as_asked(values: pd.Series, kind: ColumnKind, reading: Reading) -> Guess:
    content: Parsed | Distinct = typed_values(values, kind) or Distinct.of(values)
    if isinstance(content, Distinct) and kind == "number":
        content = parse_numbers(content, reading.decimal)
    elif isinstance(content, Distinct) and kind == "date":
        content = parse_serials(content) or parse_dates(content, reading.date_order)
    return Guess(kind, "as asked", content)


def guess_kind(name: str, values: pd.Series, plain: Parsed | None, reading: Reading) -> Guess:
    """`plain` is the column as numbers, if it is already known to hold nothing else."""
    if dates := typed_values(values, "date"):
        return _constant(dates) or Guess("date", "dates", dates)
    numbers = plain or (typed_values(values, "number") if values.dtype.kind != "b" else None)
    if numbers and not named_like_id(name):
        return _of_numbers(name, numbers)
    column = Distinct.of(values)
    counts = column.counts[column.other_than(BLANKS)]
    if not len(counts) or counts[0] == len(values):
        return Guess("constant", "one value" if len(counts) else NO_VALUES, column)
    if _identifies(name, column):
        return Guess("id", "named like an id; its values repeat" if counts.max() > 1 else "named like an id", column)
    if numbers:
        return _of_numbers(name, numbers)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return Guess("category", "stored as categories", column)
    return _spelled_values(name, column, reading) or _of_labels(column)


def _identifies(name: str, column: Distinct) -> bool:
    if not named_like_id(name):
        return False
    sample, counts = column.sample(), column.counts[column.other_than(GAPS)]
    if sample.str.fullmatch(r"(?i)true|false|yes|no").all():
        return False  # has_id
    if surely_an_id(name):
        return True
    measured = sample.str.fullmatch(r"-?\d+[.,]\d*[1-9]\d*").any() or sample.str.fullmatch(r"\d{4}-\d\d-\d\d.*").all()
    return not measured and len(counts) > counts.sum() / 2


def _constant(parsed: Parsed) -> Guess | None:
    if not parsed.filled.any():
        return Guess("constant", NO_VALUES, parsed)
    # One value with gaps between is a flag, and tells something.
    same = (parsed.values == parsed.values[0]).all()
    return Guess("constant", "one value", parsed) if same else None


def _of_numbers(name: str, parsed: Parsed) -> Guess:
    if constant := _constant(parsed):
        return constant
    if named_like_date(name) and (dates := _recent_serials(parsed)):
        return Guess("date", "spreadsheet serial numbers", dates)
    # The first rows usually settle it.
    whole = all(np.array_equal(part, part.round(), equal_nan=True) for part in (parsed.values[:100], parsed.values))
    if not whole or parsed.style.get("unit") or len(parsed.ways) > 1 or len(parsed.strays()):
        return Guess("number", "numbers", parsed)
    if _counts_rows(parsed.values):
        return Guess("id", "counts the rows", parsed)
    if _all_between(parsed.values, 19_000_101, 20_991_231):
        column = Distinct.of(pd.Series(parsed.values))
        days = column.labels[column.other_than(GAPS)]
        if days.str.fullmatch(COMPACT_DATE).all() and (len(days) > _FEW or "date" in name.lower()):
            return Guess("date", "dates like 20240131", parse_dates(column, None))
    return Guess("number", "whole numbers", parsed)


def _recent_serials(numbers: Parsed) -> Parsed | None:
    bare = len(numbers.ways) == 1 and not numbers.style.get("unit") and not len(numbers.strays())
    if not (bare and _all_between(numbers.values, *RECENT_SERIALS)):
        return None
    dates = parse_serials(Distinct.of(pd.Series(numbers.values)))
    return dates and dataclasses.replace(dates, gaps=numbers.gaps)


def _all_between(numbers: np.ndarray, low: int, high: int) -> bool:
    return bool(low <= np.fmin.reduce(numbers) and np.fmax.reduce(numbers) <= high)


def _counts_rows(numbers: np.ndarray) -> bool:
    """1 to n in order, or shuffled if too long for chance. From another start, it must outlast any years."""
    rows, low = len(numbers), numbers.min()
    if rows < 5 or numbers.max() - low != rows - 1 or (low not in (0, 1) and rows < 500):
        return False
    return bool((np.diff(numbers if rows < 30 else np.sort(numbers)) == 1).all())


def _spelled_values(name: str, column: Distinct, reading: Reading) -> Guess | None:
    """Numbers or dates, if that is what the text mostly holds."""
    sample = in_ascii(column.sample())
    if not sample.str.contains(r"\d").any():
        return None
    if sample.str.fullmatch(CODE).any() and not sample.str.fullmatch(r"\d+[.,]\d+").any():
        return None
    if sample.str.match(NUMBER).mean() >= 0.5:
        numbers = parse_numbers(column, reading.decimal)
        if _mostly_numbers(numbers, column):
            return _of_numbers(name, numbers)
    if sample.str.match(DATE).mean() >= 0.5:
        dates = parse_dates(column, reading.date_order)
        if _mostly(dates):
            return _constant(dates) or Guess("date", "dates", dates)
    return None


def _mostly(parsed: Parsed) -> bool:
    filled = int(parsed.filled.sum())
    return parsed.fitting >= _MOSTLY * filled or parsed.fitting > filled - parsed.fitting == 1


def _mostly_numbers(numbers: Parsed, column: Distinct) -> bool:
    """Whether these are measurements, perhaps with strays, and not labels of which some are digits."""
    strays = pd.Series(column.codes[numbers.strays()]).value_counts()
    words = column.labels.iloc[strays.index]
    steps = int(column.other_than(GAPS).sum()) - len(strays)
    if steps > _FEW:
        return _mostly(numbers) or (len(strays) <= 3 and 2 * numbers.fitting > numbers.filled.sum())
    if not re.fullmatch(f"|%|{CURRENCY}", numbers.style["unit"]):
        return False  # "36 months" and "60 months"
    open_ended = len(strays) and strays.min() > 1 and words.str.fullmatch(r"[<>≤≥]=? ?\d+|\d+ ?\D+").all()
    return _mostly(numbers) and not open_ended  # 0, 1, 2, 3+


def _of_labels(column: Distinct) -> Guess:
    present = column.other_than(BLANKS)
    distinct, cells = int(present.sum()), int(column.counts[present].sum())
    words = float(column.sample().str.count(" +").mean()) + 1
    share = f"{distinct:,} distinct in {cells:,} cells"
    unique, varied = distinct >= max(_UNIQUE * cells, 4), distinct > max(cells / 2, _FEW)
    if (unique and words > 1.5) or (varied and words >= 4):
        return Guess("text", f"free text, {share}", column)
    if unique:
        return Guess("id", f"unique codes, {share}", column)
    return Guess("category", "", column)
