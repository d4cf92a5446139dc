"""Rows of text before any is known to be a title, a header or data: what text files and sheets share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

FIELDS = "fields"
_HEAD_ROWS, _HEAD_CELLS = 200, 50_000


class Row(NamedTuple):
    line: int  # from 1, as an editor or a spreadsheet counts
    cells: list[str]


@dataclass(frozen=True)
class Grid:
    """`blocks(first_line, width)` streams frames in the form that `block_of` gives."""

    head: list[Row]
    blocks: Callable[[int, int], Iterator[pd.DataFrame]]
    count_rows: Callable[[], int]
    separator: str | None = None
    notes: tuple[str, ...] = ()


def head_of(rows: Iterable[Row]) -> list[Row]:
    """Enough of the first filled rows to find the header in."""
    head: list[Row] = []
    for row in rows:
        if any(cell.strip() for cell in row.cells):
            head.append(row)
        if len(head) >= min(_HEAD_ROWS, 20 + _HEAD_CELLS // (len(row.cells) + 1)):
            break
    return head


def block_of(rows: Sequence[Row], width: int) -> pd.DataFrame:
    """Text columns 0 to `width - 1`, indexed by line, and in FIELDS how many each row really had."""
    padding = [""] * width
    fitted = (cells if len(cells) == width else (cells + padding)[:width] for _, cells in rows)
    columns = [pa.array(cells, pa.large_string()) for cells in zip(*fitted, strict=True)]
    return block_of_columns(columns, [row.line for row in rows], [len(row.cells) for row in rows])


def block_of_columns(columns: list[pa.Array], lines: Sequence[int], fields: list[int] | int) -> pd.DataFrame:
    block: dict[int | str, object] = {place: pd.array(cells, dtype="str") for place, cells in enumerate(columns)}
    return pd.DataFrame(block | {FIELDS: fields}, index=pd.Index(lines), copy=False)
