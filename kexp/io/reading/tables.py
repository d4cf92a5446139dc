"""Reads a whole table, and takes and records the decision about each column."""

import dataclasses
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from kexp.errors import InputError, listed, not_found
from kexp.io.reading.columns import Habits, Typed, finish
from kexp.io.reading.gathering import gather
from kexp.io.reading.kinds import NO_VALUES, as_asked, guess_kind
from kexp.io.reading.names import named_like_id
from kexp.io.reading.rows import SetAside
from kexp.io.reading.settling import SETTINGS, Written
from kexp.io.reading.sources import Origin, Source, fingerprint, open_cells
from kexp.io.table import Column, ColumnKind, Table, position_of
from kexp.settings import Reading

_DEFAULTS = Reading()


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
    with ThreadPoolExecutor(1) as meanwhile:
        sha256 = meanwhile.submit(fingerprint, source)
        gathered = gather(cells, as_text, reading.decimal, aside)
    columns = [Written(name, values, cells.origin) for name, (values, _) in zip(names, gathered, strict=True)]
    guesses = [
        as_asked(values, asked[place], reading) if place in asked else guess_kind(names[place], values, plain, reading)
        for place, (values, plain) in enumerate(gathered)
    ]

    habits = Habits.of(guesses)
    notes, typed = [*cells.notes, *aside.notes()], []
    for place, (written, guess) in enumerate(zip(columns, guesses, strict=True)):
        given = cells.header[place] if cells.header else ""
        if not given and guess.reason == NO_VALUES:
            notes.append(f"Skipped column {place + 1}, which has no name and no values.")
            continue
        if given and given != written.name:
            notes.append(f'Column {place + 1} is also named "{given}", so it is now "{written.name}".')
        try:
            typed.append(finish(written, guess, habits, declared=place in asked))
        except InputError:
            if place not in ignored:
                raise
            typed.append(Typed(Column(written.name, "text", "left out, and not read"), written.as_read().array))

    pa.default_memory_pool().release_unused()  # Arrow would hold the text's memory for the whole run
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
    typed = finish(written, as_asked(written.cells, kind, reading), Habits(ways, frozenset()), declared=False)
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
            raise InputError(f"--column {name}={kind} names no kind; expected one of {listed(get_args(ColumnKind))}.")
        asked[place] = cast(ColumnKind, kind)
    return asked
