"""Reads new rows by the decisions taken on the training table, in chunks."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from kexp.errors import InputError, listed, not_found
from kexp.io.reading.columns import STORED_LABELS
from kexp.io.reading.dates import parse_dates, parse_serials
from kexp.io.reading.kinds import typed_values
from kexp.io.reading.labels import BLANKS, Distinct, label_keys
from kexp.io.reading.numbers import CURRENCY, parse_numbers, parse_plain
from kexp.io.reading.parsed import Parsed
from kexp.io.reading.rows import SetAside
from kexp.io.reading.settling import SETTINGS, Written, settle, stray_cells
from kexp.io.reading.sources import Cells, Source, open_cells
from kexp.io.reading.unusable import Unusable
from kexp.io.table import BLOCK_ROWS, Column, position_of
from kexp.settings import Reading

_DEFAULTS = Reading()


def read_like(
    source: Source,
    columns: Sequence[Column],
    reading: Reading = _DEFAULTS,
    *,
    keep: Sequence[str] = (),
    file_columns: Sequence[str] = (),
    group: str | None = None,
    targets: Collection[str] = (),
    chunk_rows: int = BLOCK_ROWS,
    on_note: Callable[[str], object] = lambda note: None,
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield the typed `columns` and the `keep` columns as written, a row for each data row, in order.

    `file_columns` are all the training table's names, by which a file with no header is matched.
    The `group` column is expected to hold new labels, and `targets` must not hold only such.
    After the last chunk, `on_note` gets a sentence for each thing that was skipped or assumed.
    """
    wanted = [column.name for column in columns]
    cells = open_cells(source, reading, wanted, new_rows=True)
    names = (
        cells.names([*wanted, *keep]) if cells.header is not None else _by_position(cells, wanted, keep, file_columns)
    )
    places = _places(wanted, names, cells.origin.name)
    kept = _places(keep, names, cells.origin.name)
    asked = {position_of(str(name), wanted): kind for name, kind in reading.column_kinds.items()}
    counts = {column.name: Unusable(column, asked.get(place) == column.kind) for place, column in enumerate(columns)}
    judged = [unusable for name, unusable in counts.items() if name != group]
    reader, aside, done = _Reader(columns, reading, counts), SetAside(cells.origin.place), 0
    for chunk, is_last in _chunks(cells.chunks(aside), chunk_rows):
        rows = pd.RangeIndex(done, done + len(chunk))
        index = source.index[done : rows.stop] if isinstance(source, pd.DataFrame) else rows
        done = rows.stop
        typed = reader.read([Written(name, chunk[place], cells.origin) for name, place in places.items()])
        # Only the whole file can be judged. One of a single chunk is refused before any of it is used.
        for unusable in judged if is_last else ():
            unusable.check(needed=unusable.column.name in targets)
        as_written = {names[place]: chunk[place].array for place in kept.values()}
        yield pd.DataFrame(typed, index, copy=False), pd.DataFrame(as_written, index)
    if not done:
        raise InputError(f"{cells.origin.name} has no data rows; expected at least one.")
    for note in (*(cells.notes if cells.header else ()), *aside.notes(), *(u.note() for u in judged if u.count)):
        on_note(note)


def _chunks(blocks: Iterator[pd.DataFrame], rows: int) -> Iterator[tuple[pd.DataFrame, bool]]:
    """The blocks cut to at most so many rows, each with whether it is the last."""
    chunks = (block.iloc[start : start + rows] for block in blocks for start in range(0, len(block), rows))
    for chunk, following in itertools.pairwise(itertools.chain(chunks, [None])):
        assert chunk is not None
        yield chunk, following is None


def _places(wanted: Sequence[str], names: list[str], source: str) -> dict[str, int]:
    exact = {name: place for place, name in enumerate(names)}
    places = {}
    for name in wanted:
        place = exact[name] if name in exact else position_of(name, names)
        # A column that has one wanted name exactly cannot stand in for another in a different case.
        if place is None or (names[place] != name and names[place] in wanted):
            raise not_found("column", name, names, source)
        places[name] = place
    return places


def _by_position(cells: Cells, wanted: list[str], keep: Sequence[str], known: Sequence[str]) -> list[str]:
    """Names for a file with no header: all of the training table's, or only the ones asked for."""
    for asked in ({*known}, {*wanted, *keep}, {*wanted}):
        names = [name for name in known if name in asked]
        if len(names) == cells.width:
            return names
        if len(names) == cells.width - len(cells.unused):
            given = iter(names)
            return ["" if place in cells.unused else next(given) for place in range(cells.width)]
    raise InputError(
        f"{cells.origin.name} has {cells.width:,} columns and no header; expected a header that names "
        f"{listed(wanted)}, or those {len(wanted):,} columns in the training table's order."
    )


@dataclass
class _Reader:
    """Remembers how each column's earlier chunks were read, so that one file is read one way."""

    columns: Sequence[Column]
    reading: Reading
    unusable: dict[str, Unusable]
    ways: dict[str, str] = field(default_factory=dict)

    def read(self, chunk: list[Written]) -> dict[str, Any]:
        pairs = list(zip(self.columns, chunk, strict=True))
        parsed = {column.name: self._parse(column, cells.cells) for column, cells in pairs if column.kind in SETTINGS}
        self.ways |= {name: found.proven for name, found in parsed.items() if found.proven and name not in self.ways}
        proven = set(self.ways.values())
        # Once a column shows that this file is spelled otherwise, the training file settles nothing.
        changed = {
            column.kind
            for column in self.columns
            if self.ways.get(column.name) and _stored_way(column) not in (None, self.ways[column.name])
        }
        typed: dict[str, Any] = {}
        for column, written in pairs:
            if column.kind in SETTINGS:
                stored = None if column.kind in changed else _stored_way(column)
                typed[column.name] = self._values(column, written, parsed[column.name], stored, proven)
            elif column.kind == "category":
                typed[column.name] = self._categories(column, written)
            else:
                typed[column.name] = written.as_read(column.spelling.get("missing", ())).array
        return typed

    def _categories(self, column: Column, written: Written) -> "pd.Categorical[Any]":
        found = Distinct.of(written.cells)
        labels = found.labels.where(found.other_than([*BLANKS, *column.spelling.get("missing", ())]))
        known = pd.Series(column.spelling.get("labels", ()), dtype="str")
        # The training table may have had more labels. Then none is known to be new, or to have had no twin.
        all_known = len(known) < STORED_LABELS
        if all_known or not column.exact:
            labels = _respelled(labels, known, column.exact)
        if all_known:
            filled = labels.notna().to_numpy()
            unknown = np.flatnonzero((filled & ~labels.isin(known).to_numpy())[found.codes])
            self.unusable[column.name].add(written, int(found.counts[filled].sum()), unknown)
        return found.categorical(labels)

    def _parse(self, column: Column, cells: pd.Series) -> Parsed:
        given = self.ways.get(column.name) or getattr(self.reading, SETTINGS[column.kind])
        if parsed := typed_values(cells, column.kind):
            return parsed
        if column.kind == "date":
            labels = Distinct.of(cells)
            serials = parse_serials(labels) if "counted_from" in column.spelling else None
            return serials or parse_dates(labels, given, _stored_way(column))
        plain = parse_plain(cells, given) if isinstance(cells.dtype, pd.StringDtype) else None
        return plain or parse_numbers(Distinct.of(cells), given)

    def _values(
        self, column: Column, written: Written, parsed: Parsed, stored: str | None, proven: set[str]
    ) -> np.ndarray:
        # A mark that the training file never had says nothing of what it means here.
        familiar = set(parsed.style.get("marks", "")) <= set(column.spelling.get("marks", ""))
        way = stored if stored and stored in parsed.ways and familiar else settle(written, parsed, proven)
        if way and self.ways.setdefault(column.name, way) != way:
            raise InputError(
                f'column "{column.name}" of {written.origin.name} changes its spelling near '
                f"{written.origin.place} {written.cells.index[0]:,}. Write it one way throughout."
            )
        strays = parsed.strays(way)
        lenient = column.spelling.get("strays") and len(strays) == parsed.filled.sum() - parsed.fitting
        if len(strays) and not lenient and not self.unusable[column.name].declared:
            raise InputError(f"{stray_cells(written, column.kind, strays)}. Correct it or leave it empty.")
        self.unusable[column.name].add(written, int(parsed.filled.sum()), strays)
        _check_unit(column, written, parsed)
        return np.require(parsed.ways[way], requirements="W")


def _stored_way(column: Column) -> str | None:
    return column.spelling.get(SETTINGS.get(column.kind, ""))


def _check_unit(column: Column, written: Written, parsed: Parsed) -> None:
    then, now = column.spelling.get("unit", ""), parsed.style.get("unit", "")
    if then == now or (not then and re.fullmatch(CURRENCY, now)):
        return
    sizes = np.abs(np.nan_to_num(parsed.values))
    # Without its sign, 0.45 may stand for 45%.
    if now or (then == "%" and 0 < sizes.max() < 1):
        raise InputError(
            f"{written.cell(int(sizes.argmax()))}, but the training table had "
            f"{f'numbers in {then}' if then else 'bare numbers'} there. Write them the same way."
        )


def _respelled(labels: pd.Series, known: pd.Series, exact: bool) -> pd.Series:
    """Each label as the training table spelled it, unless that had none like it, or kept several such apart."""
    spellings = pd.Series(known.array, _loose_keys(known))
    matched = _loose_keys(labels).map(spellings[~spellings.index.duplicated(False if exact else "first")]).astype("str")
    return labels.where(labels.isin(known) | matched.isna(), matched)


def _loose_keys(labels: pd.Series) -> pd.Series:
    """Keys under which 1, 1.0, 01 and True meet, as they do when a program has read and saved the labels."""
    keys = label_keys(labels).replace({"true": "1", "false": "0"})
    return keys.str.replace(r"^(-?)0*(\d+)(?:[.,]0{1,2})?$", r"\1\2", regex=True)
