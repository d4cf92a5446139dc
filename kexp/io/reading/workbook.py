"""One sheet of an Excel or OpenDocument workbook, as rows of text."""

import itertools
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from kexp.errors import InputError, listed, not_found
from kexp.io.reading import limits
from kexp.io.reading.grid import Grid, Row, block_of, head_of
from kexp.io.reading.labels import text_of
from kexp.io.table import folded, position_of
from kexp.settings import Reading

_ADVICE = "Save the table as CSV or Parquet."


def open_workbook(path: Path, reading: Reading, wanted: Collection[str]) -> Grid:
    try:
        _check_size(path)
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            if reading.sheet is None:
                sheet = _first_fitting(book, names, wanted)
            elif (place := position_of(str(reading.sheet), names)) is not None:
                sheet = book.get_sheet_by_name(names[place], load_merged_cells=False)
            else:
                raise not_found("sheet", str(reading.sheet), names, str(path))
    except (CalamineError, zipfile.BadZipFile, zlib.error, IndexError) as error:
        raise InputError(f"{path} is not a readable workbook ({error}). {_ADVICE}") from error

    def blocks(line: int, width: int) -> Iterator[pd.DataFrame]:
        rows = _rows(sheet, line - 1)
        while some := list(itertools.islice(rows, 1_000_000 // width + 1)):
            yield block_of(some, width)

    chosen = reading.sheet is None and len(names) > 1
    notes = (f'Read the sheet "{sheet.name}" of {listed(names)}; --sheet picks another.',) if chosen else ()
    return Grid(head_of(_rows(sheet, reading.skip_rows or 0)), blocks, lambda: sheet.height, None, notes)


def _check_size(path: Path) -> None:
    """A sheet is unpacked whole, and held as a rectangle that reaches its farthest cell."""
    limits.check_limit(str(path), path.stat().st_size, limits.WORKBOOK_BYTES, "bytes", _ADVICE)
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_limit(str(path), unpacked, limits.WORKBOOK_BYTES, "bytes unpacked", _ADVICE)
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            with archive.open(name) as member:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', member.read(4096))
            if corner:
                width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(corner[1])))
                cells = width * int(corner[2])
                limits.check_limit(str(path), cells, limits.WORKBOOK_CELLS, "cells in a sheet", _ADVICE)


def _first_fitting(book: CalamineWorkbook, names: list[str], wanted: Collection[str]) -> CalamineSheet:
    """The first sheet that names the wanted columns, or else the largest: a cover sheet often comes first."""
    largest = None
    for sheet in (book.get_sheet_by_name(name, load_merged_cells=False) for name in names):
        cells = {folded(cell) for row in head_of(_rows(sheet, 0)) for cell in row.cells}
        if wanted and sheet.width > 1 and cells.issuperset(map(folded, wanted)):
            return sheet
        if largest is None or sheet.height * sheet.width > largest.height * largest.width:
            largest = sheet
    return largest or book.get_sheet_by_index(0, load_merged_cells=False)


def _rows(sheet: CalamineSheet, skipped: int) -> Iterator[Row]:
    if sheet.height:
        for line, cells in itertools.islice(enumerate(sheet.iter_rows(), start=1), skipped, None):
            yield Row(line, [text_of(cell) for cell in cells])
