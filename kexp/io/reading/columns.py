"""Gives a column its final values, and records its spelling so that new rows are read the same way."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kexp.errors import InputError
from kexp.io.reading.kinds import Guess
from kexp.io.reading.labels import BLANKS, Distinct, commonest_spellings, label_keys, missing_words
from kexp.io.reading.parsed import Parsed
from kexp.io.reading.settling import SETTINGS, Written, settle, stray_cells
from kexp.io.table import Column

STORED_LABELS = 1_000


@dataclass(frozen=True)
class Habits:
    """What the table as a whole shows of its writer: decimal marks, date orders and words for a gap."""

    ways: frozenset[str]
    gaps: frozenset[str]

    @classmethod
    def of(cls, guesses: Iterable[Guess]) -> "Habits":
        parsed = [guess.content for guess in guesses if isinstance(guess.content, Parsed)]
        ways = frozenset(column.proven for column in parsed if column.proven)
        return cls(ways, frozenset(gap for column in parsed for gap in column.gaps))


@dataclass(frozen=True)
class Typed:
    column: Column
    values: Any
    notes: tuple[str, ...] = ()


def finish(written: Written, guess: Guess, habits: Habits, declared: bool) -> Typed:
    """Where the user has `declared` the kind, stray cells are read as missing, and labels stay as written."""
    column, content = Column(written.name, guess.kind, guess.reason), guess.content
    if isinstance(content, Parsed):
        if guess.kind in SETTINGS:
            return _values(written, column, content, habits, lenient=declared)
        return Typed(column, written.as_read(content.gaps).array)
    missing = missing_words(content, habits.gaps)
    column = dataclasses.replace(column, spelling={"missing": missing})
    if guess.kind == "category":
        return _categories(column, content, declared or isinstance(written.cells.dtype, pd.CategoricalDtype))
    return Typed(column, written.as_read(missing).array)


def _values(written: Written, column: Column, parsed: Parsed, habits: Habits, lenient: bool) -> Typed:
    name, kind = column.name, column.kind
    way = settle(written, parsed, habits.ways)
    values, strays = parsed.ways[way], parsed.strays(way)
    if len(strays) and len(strays) == parsed.filled.sum():
        raise InputError(f"{written.cell(strays[0])}, and no cell that is a {kind}. Check the column’s name.")
    if len(strays) and not lenient:
        raise InputError(
            f'{stray_cells(written, kind, strays)}. Correct it, or pass --column "{name}={kind}" to read such '
            f'cells as missing, --column "{name}=category" to read all as labels, or --drop "{name}".'
        )
    notes = [f"Read as missing: {stray_cells(written, kind, strays)}."] if len(strays) else []
    if words := sorted(word for word in parsed.gaps if word.lower() in ("none", "nil", "unknown")):
        notes.append(f'Read "{words[0]}" as missing in column "{name}".')
    if origin := parsed.style.get("counted_from"):
        notes.append(
            f'Read column "{name}" as a spreadsheet\'s dates, in days since {origin}; '
            f'--column "{name}=number" keeps the numbers.'
        )
    spelling: dict[str, Any] = {SETTINGS[kind]: way or None, **parsed.style, "strays": bool(len(strays))}
    details = [{"comma": "decimal commas", "point": ""}.get(way, way), parsed.style.get("unit")]
    reason = ", ".join(filter(None, [column.reason, *details]))
    return Typed(Column(name, kind, reason, spelling), values, tuple(notes))


def _categories(column: Column, labels: Distinct, as_written: bool) -> Typed:
    names = commonest_spellings(labels, [*BLANKS, *column.spelling["missing"]], as_written)
    values = labels.categorical(names)
    counts = np.bincount(values.codes[values.codes >= 0], minlength=len(values.categories))
    common = values.categories[np.argsort(-counts, kind="stable")[:STORED_LABELS]]
    spelling, notes = {**column.spelling, "labels": common.tolist()}, []
    if names.count() > len(counts):
        first = int((names.notna() & (names != labels.labels)).argmax())
        way_out = (
            "" if {*values.categories} <= {"True", "False"} else f' --column "{column.name}=category" keeps them apart.'
        )
        notes.append(
            f'Merged labels of column "{column.name}" that differ only in case, spacing or a final full stop, '
            f'such as "{labels.labels[first]}" into "{names[first]}".{way_out}'
        )
    elif alike := _alike(values.categories):
        spelling["exact"] = True
        notes.append(f'Kept the labels "{alike[0]}" and "{alike[1]}" of column "{column.name}" apart, as written.')
    reason = ", ".join(filter(None, [column.reason, f"{len(counts):,} label{'s' * (len(counts) != 1)}"]))
    return Typed(dataclasses.replace(column, reason=reason, spelling=spelling), values, tuple(notes))


def _alike(labels: pd.Index) -> list[str]:
    """Some labels that share one key, if any do."""
    keys = label_keys(pd.Series(labels))
    return labels[keys.isin(keys[keys.duplicated()].head(1))].tolist()
