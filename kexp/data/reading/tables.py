"""Reads a whole table, and takes and records the decision about each column."""

import dataclasses
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, cast, get_args

import numpy as np
import pandas as pd

from kexp.data.reading.gathering import gather
from kexp.data.reading.kinds import Guess, as_asked, guess_kind, named_like_id
from kexp.data.reading.labels import BLANKS, Distinct, commonest_spellings, missing_words
from kexp.data.reading.parsed import Parsed
from kexp.data.reading.rows import SetAside
from kexp.data.reading.settling import SETTINGS, Written, settle, stray_cells
from kexp.data.reading.sources import Origin, Source, fingerprint, open_cells
from kexp.data.table import Column, ColumnKind, Table, position_of
from kexp.errors import InputError, listed, not_found
from kexp.settings import Reading

_STORED_LABELS = 1_000
_DEFAULTS = Reading()


@dataclass(frozen=True)
class _Habits:
    """What the table as a whole shows of its writer: decimal marks, date orders and words for a gap."""

    ways: frozenset[str]
    gaps: frozenset[str]

    @classmethod
    def of(cls, guesses: Iterable[Guess]) -> "_Habits":
        parsed = [guess.content for guess in guesses if isinstance(guess.content, Parsed)]
        ways = frozenset(column.proven for column in parsed if column.proven)
        return cls(ways, frozenset(gap for column in parsed for gap in column.gaps))


@dataclass(frozen=True)
class _Typed:
    column: Column
    values: Any
    notes: tuple[str, ...] = ()


def read_table(
    source: Source,
    reading: Reading = _DEFAULTS,
    *,
    ignore: Collection[str] = (),
    required: Collection[str] = (),
) -> Table:
    """Read a file or a DataFrame.

    Columns in `ignore` never stop the reading. Those in `required` help to find the sheet and the header.
    """
    cells = open_cells(source, reading, required)
    names, aside = cells.names(required), SetAside(cells.origin.place)
    asked = _asked_kinds(reading, names, cells.origin.name)
    ignored = {position_of(str(name), names) for name in ignore}
    as_text = {place for place, name in enumerate(names) if place in asked or named_like_id(name)}
    gathered = gather(cells, as_text, reading.decimal, aside)

    with ThreadPoolExecutor(1) as pool:
        sha256 = pool.submit(fingerprint, source)
        guesses = [
            as_asked(values, asked[place], reading)
            if place in asked
            else guess_kind(names[place], values, plain, reading)
            for place, (values, plain) in enumerate(gathered)
        ]
    habits = _Habits.of(guesses)
    notes, typed = [*cells.notes, *aside.notes()], []
    for place, (name, guess) in enumerate(zip(names, guesses, strict=True)):
        given = cells.header[place] if cells.header else ""
        if not given and guess.kind == "constant" and guess.reason == "no values":
            notes.append(f"Skipped column {place + 1}, which has no name and no values.")
            continue
        if given and given != name:
            notes.append(f'Column {place + 1} is also named "{given}", so it is now "{name}".')
        written = Written(name, gathered[place][0], cells.origin)
        try:
            typed.append(_finish(written, guess, habits, lenient=place in asked))
        except InputError:
            if place not in ignored:
                raise
            typed.append(_Typed(Column(name, "text", "left out, and not read"), written.as_read().array))

    frame = pd.DataFrame({one.column.name: one.values for one in typed}, copy=False)
    notes += [note for one in typed for note in one.notes]
    return Table(frame, tuple(one.column for one in typed), cells.origin.name, sha256.result(), tuple(notes))


def retype(table: Table, name: str, kind: ColumnKind, reading: Reading = _DEFAULTS) -> Table:
    """The table with one column read as another kind. A cell that is not of that kind is an error."""
    old = table.column(name)
    if old.kind == kind:
        return table
    written = Written(old.name, table.frame[old.name], Origin(table.source, "data row"))
    ways = frozenset(column.spelling.get(key) or "" for column in table.columns for key in SETTINGS.values())
    typed = _finish(
        written, as_asked(written.cells, kind, reading), _Habits(ways, frozenset()), lenient=False
    )
    frame = table.frame.copy(deep=False)
    frame[old.name] = typed.values
    columns = tuple(typed.column if column is old else column for column in table.columns)
    return dataclasses.replace(table, frame=frame, columns=columns, notes=table.notes + typed.notes)


def describe(table: Table) -> dict[str, Any]:
    """The table's columns and the decisions about them, as strict JSON."""
    columns = [_described(column, table.frame[column.name]) for column in table.columns]
    return {"rows": len(table.frame), "columns": columns, "notes": list(table.notes)}


def _described(column: Column, values: pd.Series) -> dict[str, Any]:
    figures: dict[str, float | None] = dict.fromkeys(("mean", "min", "max"))
    if column.kind == "number" and values.count():
        with np.errstate(over="ignore"):
            found = {name: float(values.agg(name)) for name in figures}
        figures |= {name: figure for name, figure in found.items() if np.isfinite(figure)}
    counts = {"missing": int(values.isna().sum()), "distinct": int(values.nunique())}
    return {"name": column.name, "kind": column.kind, "reason": column.reason, **counts, **figures}


def _asked_kinds(reading: Reading, names: list[str], source: str) -> dict[int, ColumnKind]:
    asked = {}
    for name, kind in reading.column_kinds.items():
        place = position_of(str(name), names)
        if place is None:
            raise not_found("column", str(name), names, source)
        if kind not in get_args(ColumnKind):
            raise InputError(
                f"--column {name}={kind} names no kind; expected one of {listed(get_args(ColumnKind))}."
            )
        asked[place] = cast(ColumnKind, kind)
    return asked


def _finish(written: Written, guess: Guess, habits: _Habits, lenient: bool) -> _Typed:
    """`lenient` reads stray cells as missing, and says so."""
    column, content = Column(written.name, guess.kind, guess.reason), guess.content
    if isinstance(content, Parsed):
        if guess.kind in SETTINGS:
            return _values(written, column, content, habits, lenient)
        return _Typed(column, written.as_read(content.gaps).array)
    missing = missing_words(content, habits.gaps)
    column = dataclasses.replace(column, spelling={"missing": missing})
    return (
        _categories(column, content)
        if guess.kind == "category"
        else _Typed(column, written.as_read(missing).array)
    )


def _values(written: Written, column: Column, parsed: Parsed, habits: _Habits, lenient: bool) -> _Typed:
    name, kind = column.name, column.kind
    way = settle(written, parsed, habits.ways)
    values, strays = parsed.ways[way], parsed.strays(way)
    notes = []
    if len(strays):
        found = stray_cells(written, kind, strays)
        if len(strays) == parsed.filled.sum():
            raise InputError(
                f"{written.cell(strays[0])}, and no cell that is a {kind}. Check the column’s name."
            )
        if not lenient:
            raise InputError(
                f'{found}. Correct it, or pass --column "{name}={kind}" to read such cells as missing, '
                f'--column "{name}=category" to read all as labels, or --drop "{name}".'
            )
        notes.append(f"Read as missing: {found}.")
    if words := sorted(word for word in parsed.gaps if word.lower() in ("none", "nil", "unknown")):
        notes.append(f'Read "{words[0]}" as missing in column "{name}".')
    spelling: dict[str, Any] = {SETTINGS[kind]: way or None, **parsed.style, "strays": bool(len(strays))}
    details = [{"comma": "decimal commas", "point": ""}.get(way, way), parsed.style.get("unit")]
    reason = ", ".join(filter(None, [column.reason, *details]))
    return _Typed(Column(name, kind, reason, spelling), values, tuple(notes))


def _categories(column: Column, labels: Distinct) -> _Typed:
    names = commonest_spellings(labels, [*BLANKS, *column.spelling["missing"]])
    values = labels.categorical(names)
    counts = np.bincount(values.codes[values.codes >= 0], minlength=len(values.categories))
    common = values.categories[np.argsort(-counts, kind="stable")[:_STORED_LABELS]]
    notes = []
    if names.count() > len(counts):
        first = int((names.notna() & (names != labels.labels)).argmax())
        notes.append(
            f'Merged labels of column "{column.name}" that differ only in case or spacing, '
            f'such as "{labels.labels[first]}" into "{names[first]}".'
        )
    reason = column.reason.replace(f"{names.count():,} label", f"{len(counts):,} label")
    spelling = {**column.spelling, "labels": common.tolist()}
    return _Typed(dataclasses.replace(column, reason=reason, spelling=spelling), values, tuple(notes))
