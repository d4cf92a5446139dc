"""Collects chunks into whole columns. Plain numbers are converted on the way, so their text is never held."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from kexp.errors import InputError
from kexp.io.reading import limits
from kexp.io.reading.numbers import parse_plain
from kexp.io.reading.parsed import ANY_WAY, Parsed
from kexp.io.reading.rows import SetAside
from kexp.io.reading.sources import Cells

Gathered = tuple[pd.Series, Parsed | None]
# Arrow converts without the GIL, but more threads than this only wait for it.
THREADS = 2


def gather(cells: Cells, as_text: Collection[int], decimal: str | None, aside: SetAside) -> list[Gathered]:
    """Each column's cells, and its numbers if they are plain. Those in `as_text` stay as written."""
    name, rows = cells.origin.name, cells.count_rows()
    limits.check_limit(name, rows, limits.ROWS, "rows")
    limits.check_limit(name, rows * cells.width, limits.CELLS, "cells")

    columns = [_Column(decimal, plain=place not in as_text) for place in range(cells.width)]
    lines = []
    with ThreadPoolExecutor(THREADS) as threads:
        for chunk in cells.chunks(aside):
            lines.append(chunk.index.to_numpy())
            list(threads.map(_Column.add, columns, (values for _, values in chunk.items())))
    if not cells.width or not sum(map(len, lines)):
        raise InputError(f"{name} has no data rows; expected a table.")

    if late := [place for place, column in enumerate(columns) if column.numbers and column.text]:
        # These turned out not to be plain after some of their text was let go.
        for place in late:
            columns[place] = _Column(decimal, plain=False)
        for chunk in cells.chunks(SetAside(aside.place)):
            for place in late:
                columns[place].add(chunk[place])
    index = pd.Index(np.concatenate(lines))
    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(lambda column: column.whole(index), (columns.pop(0) for _ in range(cells.width))))


class _Column:
    def __init__(self, decimal: str | None, plain: bool) -> None:
        self.decimal, self.plain = decimal, plain
        self.numbers: list[Parsed] = []
        self.text: list[pd.Series] = []

    def add(self, values: pd.Series) -> None:
        may_be_plain = self.plain and not self.text and isinstance(values.dtype, pd.StringDtype)
        if may_be_plain and (parsed := parse_plain(values, self.decimal)):
            self.numbers.append(parsed)
            self.decimal = parsed.proven or self.decimal
        else:
            self.text.append(values)

    def whole(self, index: pd.Index) -> Gathered:
        if self.text:
            return pd.concat(self.text, ignore_index=True).set_axis(index), None
        values = np.concatenate([part.values for part in self.numbers])
        filled = ~np.isnan(values)
        gaps = frozenset(gap for part in self.numbers for gap in part.gaps)
        marked = next((part for part in self.numbers if part.proven), self.numbers[0])
        parsed = Parsed({marked.proven or ANY_WAY: values}, filled, int(filled.sum()), gaps, marked.style)
        return pd.Series(values, index, copy=False), parsed
