"""Settles what a column's own cells leave open, or stops with the cell and the flag that would."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kexp.errors import InputError
from kexp.io.reading.dates import SERIAL
from kexp.io.reading.labels import BLANKS, as_text
from kexp.io.reading.parsed import Parsed
from kexp.io.reading.sources import Origin

# The setting that names a kind's way of spelling, which is also its key in `Column.spelling`.
SETTINGS = {"number": "decimal", "date": "date_order"}
_POINT_CURRENCIES = ("$", "US$", "£", "¥", "₹", "₩")


@dataclass(frozen=True)
class Written:
    """A column as its source has it."""

    name: str
    cells: pd.Series
    origin: Origin

    def cell(self, position: int) -> str:
        """Where a cell is and what it holds, for a message."""
        text = str(self.cells.iloc[position]).strip()
        shown = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text[:40])
        return (
            f'column "{self.name}" has "{shown}{"…" * (len(text) > 40)}" in '
            f"{self.origin.place} {self.cells.index[position]:,} of {self.origin.name}"
        )

    def as_read(self, missing: Collection[str] = ()) -> pd.Series:
        """The cells of a column that is no feature: unchanged, but for padding and missing values."""
        if self.cells.dtype.kind in "iufbmM":
            return self.cells
        text = as_text(self.cells).str.strip()
        return text.where(~text.isin([*BLANKS, *missing]))


def settle(written: Written, parsed: Parsed, proven: Collection[str]) -> str:
    """The way to read a column, given the ways that the table's other columns have `proven`."""
    if len(parsed.ways) == 1:
        return next(iter(parsed.ways))
    unit = parsed.style.get("unit")
    if unit in _POINT_CURRENCIES and parsed.style["marks"] == ",":
        return "point"
    others = [way for way in parsed.ways if way in proven]
    if len(others) == 1 and not len(parsed.strays(others[0])) > len(parsed.strays()):
        return others[0]
    # 1.234 means what it does to a program, unless something hints at a country of decimal commas.
    if parsed.style.get("marks") == "." and not ("comma" in proven or unit == "€" or written.origin.separator == ";"):
        return "point"
    raise _ambiguous(written, parsed)


def _ambiguous(written: Written, parsed: Parsed) -> InputError:
    position = parsed.first_doubt()
    flag = "--decimal" if "point" in parsed.ways else "--date-order"
    choices = [f"{flag} {way} for {_shown(values[position])}" for way, values in parsed.ways.items()]
    return InputError(
        f"{written.cell(position)}, which is ambiguous, and nothing else settles it. Pass {', or '.join(choices)}."
    )


def _shown(value: np.float64 | np.datetime64) -> str:
    return str(value.astype("datetime64[D]")) if isinstance(value, np.datetime64) else f"{value:.12g}"


def stray_cells(written: Written, kind: str, strays: np.ndarray) -> str:
    """The start of a sentence on cells that are not of their column's kind."""
    more = f" ({len(strays):,} such cells)" if len(strays) > 1 else ""
    if kind == "date" and as_text(written.cells.iloc[strays[:1]]).str.strip().str.fullmatch(SERIAL).all():
        more += "; if that is a spreadsheet's serial number, format the column as dates before saving it"
    return f"{written.cell(strays[0])}, where a {kind} like the column's others is expected{more}"
