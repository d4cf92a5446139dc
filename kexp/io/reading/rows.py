"""Sets aside the rows below the header that are not data, and stops at broken ones."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kexp.errors import InputError
from kexp.io.reading.grid import FIELDS
from kexp.io.reading.header import Layout, shape_of
from kexp.io.table import folded

_TOTAL = re.compile(r"(grand )?totals?:?|totale|totaal|sum|summe|gesamt|итого|合計|合计|总计|합계")
Mask = NDArray[np.bool_]


@dataclass
class SetAside:
    """For each sort of row that was skipped, how many there were and where the first ones are."""

    place: str
    found: dict[str, tuple[int, list[int]]] = field(default_factory=dict)

    def add(self, what: str, lines: list[int]) -> None:
        if lines:
            count, first = self.found.get(what, (0, []))
            self.found[what] = (count + len(lines), (first + lines)[:5])

    def notes(self) -> list[str]:
        return [
            f"Skipped {count:,} {what}{'s' * (count > 1)} ({self.place}{'s' * (count > 1)} "
            f"{', '.join(map(str, first))}{', …' * (count > len(first))})."
            for what, (count, first) in self.found.items()
        ]


@dataclass(frozen=True)
class Sieve:
    layout: Layout
    source: str
    skip_bad_lines: bool
    # Among rows to predict, one of bare separators is a row whose values are all missing.
    keep_empty_rows: bool

    def data_rows(self, blocks: Iterator[pd.DataFrame], aside: SetAside) -> Iterator[pd.DataFrame]:
        held = None
        for block, following in itertools.pairwise(itertools.chain(blocks, [None])):
            assert block is not None
            block = block if held is None else pd.concat([held, block])
            empty, lone = _sparse_rows(block)
            others = self._not_data(block, empty, lone, at_end=following is None)
            # What the last rows of a block are depends on what follows them, so they wait for the next.
            end = len(block) if following is None else max(_last(~(empty | lone)), 0)
            keep = np.ones(end, dtype=bool)
            for what, mask in others.items():
                aside.add(what, block.index[:end][mask[:end] & keep].tolist())
                keep &= ~mask[:end]
            block, held = block.iloc[:end], block.iloc[end:]
            broken = keep & (block[FIELDS] != len(self.layout.names)).to_numpy()
            if broken.any() and not self.skip_bad_lines:
                raise self._broken_line(block[FIELDS][broken])
            aside.add("broken line", block.index[broken].tolist())
            keep &= ~broken
            if keep.any():
                yield (block if keep.all() else block[keep]).drop(columns=FIELDS)

    def _not_data(self, block: pd.DataFrame, empty: Mask, lone: Mask, at_end: bool) -> dict[str, Mask]:
        positions = np.arange(len(block))
        whole = (block[FIELDS] == len(self.layout.names)).to_numpy()
        repeated = self._repeated_headers(block)
        # Each row's next row with several cells; a lone cell just above a header is that section's title.
        below = np.minimum.accumulate(np.where(empty | lone, len(block), positions)[::-1])[::-1]
        title = lone & np.append(repeated, False)[below]
        if (lone & ~whole).any():
            title |= lone & ~whole & block[0].str.startswith("#").to_numpy()
        trailing = (below == len(block)) & at_end
        footnote = _footnotes(block, lone & trailing, empty, whole)
        if self.keep_empty_rows:
            after_data = positions > _last(~(empty | footnote))
            empty = empty & (~whole | after_data | np.append(repeated, False)[below])
        total = np.zeros(len(block), dtype=bool)
        if at_end and (last := _last(~(empty | lone))) > 0:
            total[last] = _is_total(block, last)
        return {
            "empty row": empty,
            "repeated header": repeated,
            "title": title,
            "footnote": footnote,
            "row of totals": total,
        }

    def _repeated_headers(self, block: pd.DataFrame) -> Mask:
        repeated = np.zeros(len(block), dtype=bool)
        for row in self.layout.header:
            same = np.arange(len(block))
            for place, name in enumerate(row.cells[: len(self.layout.names)]):
                if len(same):
                    cells = block[place].iloc[same].str.strip(" \t\ufeff").str.lower()
                    same = same[(cells == name.strip().lower()).to_numpy()]
            # Names like 0, 1, 2 may just as well be values.
            repeated[same] = any(shape_of(name) == "word" for name in row.cells)
        return repeated

    def _broken_line(self, fields: pd.Series) -> InputError:
        return InputError(
            f"line {fields.index[0]:,} of {self.source} has {fields.iloc[0]:,} fields; expected "
            f"{len(self.layout.names):,}. Correct it, or pass --skip-bad-lines to set such lines aside. "
            "If the table starts further down or has another separator, pass --skip-rows or --separator."
        )


def _last(mask: Mask) -> int:
    return int(np.flatnonzero(mask)[-1]) if mask.any() else -1


def _sparse_rows(block: pd.DataFrame) -> tuple[Mask, Mask]:
    """The rows with no cell, and those with one only, in a table of several columns."""
    width = len(block.columns) - 1
    filled = np.zeros(len(block), dtype=np.intp)
    open_rows = np.arange(len(block))
    for place in range(width):
        filled[open_rows] += (block[place].iloc[open_rows].str.strip() != "").to_numpy()
        open_rows = open_rows[filled[open_rows] < 2]
        if not len(open_rows):
            break
    return filled == 0, (filled == 1) & (width > 1)


def _footnotes(block: pd.DataFrame, candidates: Mask, empty: Mask, whole: Mask) -> Mask:
    """Lone words below the table. A row cut short, or one with only its first value, is not among them."""
    footnote = np.zeros(len(block), dtype=bool)
    for position in np.flatnonzero(candidates):
        text = block[0].iloc[position].strip()
        apart = position > 0 and (empty[position - 1] or footnote[position - 1])
        prose = ": " in text if whole[position] else bool(re.search(r"^\W|\s", text))
        footnote[position] = shape_of(text) == "word" and (apart or prose)
    return footnote


def _is_total(block: pd.DataFrame, position: int) -> bool:
    """Whether the row is numbers and one word like Total, which no row above it has."""
    cells = block.iloc[position].drop(FIELDS)
    words = [(place, cell) for place, cell in cells.items() if shape_of(cell) in ("word", "date")]
    if len(words) != 1:
        return False
    place, label = words[0]
    return bool(_TOTAL.fullmatch(folded(label))) and (block[place] == label).sum() == 1
