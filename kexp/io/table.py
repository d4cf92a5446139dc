"""A table after reading: typed values, and the decision taken about each column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import pandas as pd

from kexp.errors import not_found

ColumnKind = Literal["number", "category", "date", "text", "id", "constant"]

BLOCK_ROWS, BLOCK_CELLS = 100_000, 10_000_000


@dataclass(frozen=True)
class Column:
    """How one column is read. Plain data, so that a saved run reads new files the same way."""

    name: str
    kind: ColumnKind
    reason: str
    spelling: Mapping[str, Any] = field(default_factory=dict)

    @property
    def exact(self) -> bool:
        """Whether some labels differ only in case or the like, and must not be taken for each other."""
        return bool(self.spelling.get("exact"))


@dataclass(frozen=True)
class Table:
    """`frame` counts data rows from 0. Numbers are float64, dates datetime64, categories categorical."""

    frame: pd.DataFrame
    columns: tuple[Column, ...]
    source: str
    sha256: str
    notes: tuple[str, ...] = ()

    def column(self, name: str) -> Column:
        """The column of that name, or else the one that differs from it only in case or padding."""
        if name in self._by_name:
            return self._by_name[name]
        names = list(self._by_name)
        position = position_of(name, names)
        if position is None:
            raise not_found("column", str(name), names, self.source)
        return self.columns[position]

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}


def rows_in_block(width: int) -> int:
    """How many rows of this many cells to handle at once."""
    return min(BLOCK_ROWS, BLOCK_CELLS // max(width, 1) + 1)


def folded(name: object) -> str:
    """A name or label without its padding and case."""
    return " ".join(str(name).split()).casefold()


def position_of(name: str, names: Sequence[str]) -> int | None:
    """Where `name` is: spelled exactly, or else as the only one that differs in case or in what parts its words."""
    if name in names:
        return names.index(name)
    for spelling in (folded, _words):
        matches = [position for position, other in enumerate(names) if spelling(other) == spelling(name)]
        if len(matches) == 1:
            return matches[0]
    return None


def _words(name: object) -> str:
    return folded(str(name).replace("_", " ").replace(".", " "))
