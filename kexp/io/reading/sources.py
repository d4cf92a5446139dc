"""Any source as named columns of cells, in chunks: a text file, a workbook, Parquet or a DataFrame."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from kexp.errors import InputError
from kexp.io.reading import limits
from kexp.io.reading.delimited import open_delimited
from kexp.io.reading.grid import Grid
from kexp.io.reading.header import Layout, find_layout
from kexp.io.reading.labels import as_text
from kexp.io.reading.rows import SetAside, Sieve
from kexp.io.reading.workbook import open_workbook
from kexp.io.table import folded, rows_in_block
from kexp.settings import Reading

Source = str | Path | pd.DataFrame


@dataclass(frozen=True)
class Origin:
    """What messages call the source and its rows, and the separator of a text file."""

    name: str
    place: str = "row"
    separator: str | None = None


@dataclass(frozen=True)
class Cells:
    """`chunks` streams the data rows, with columns by position and rows by the number that messages give."""

    origin: Origin
    header: Sequence[str] | None  # as written; None if there is none
    width: int
    chunks: Callable[[SetAside], Iterator[pd.DataFrame]]
    count_rows: Callable[[], int]
    notes: tuple[str, ...] = ()
    unused: Collection[int] = ()  # the columns that are empty in a file's first rows

    def names(self, wanted: Collection[str] = ()) -> list[str]:
        """A name of its own for every column. A wanted name must not have been given twice."""
        written = self.header or [""] * self.width
        if twice := _repeated(written).intersection(wanted):
            raise InputError(f'{self.origin.name} has two columns named "{min(twice)}". Rename one of them.')
        names, taken = [], {*written, ""}
        firsts = {name: place for place, name in reversed(list(enumerate(written))) if name}
        for place, name in enumerate(written):
            if firsts.get(name) != place:
                name = "Unnamed: 0" if self.header and not place else f"{name or 'column'}_{place + 1}"
                while name in taken:
                    name += "_"
                taken.add(name)
            names.append(name)
        return names


def _repeated(names: Sequence[str]) -> set[str]:
    return {name for name, count in Counter(names).items() if count > 1}


def open_cells(source: Source, reading: Reading, wanted: Collection[str], new_rows: bool = False) -> Cells:
    """`wanted` names columns that should be there, which helps to find the sheet and the header."""
    if isinstance(source, pd.DataFrame):
        cells = _frame_cells(source, wanted)
    elif isinstance(source, str | os.PathLike):
        cells = _file_cells(str(source), reading, wanted, new_rows)
    else:
        raise InputError(f"the table is a {type(source).__name__}; expected a path or a DataFrame.")
    limits.check_limit(cells.origin.name, cells.width, limits.COLUMNS, "columns")
    return cells


def fingerprint(source: Source) -> str:
    """SHA-256 of a file's bytes, or of a DataFrame's names and values."""
    if not isinstance(source, pd.DataFrame):
        with expanded(source).open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    digest = hashlib.sha256(json.dumps([str(name) for name in source.columns]).encode())
    for _, values in source.items():
        hashable = as_text(values) if values.dtype == object else values
        digest.update(pd.util.hash_pandas_object(hashable, index=False).to_numpy().tobytes())
    return digest.hexdigest()


def _name_of(label: object) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    return " ".join(str(part).strip() for part in parts).strip()


def _frame_cells(frame: pd.DataFrame, wanted: Collection[str]) -> Cells:
    origin = Origin(str(frame.attrs.get("source", "DataFrame")))
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    asked = [level for level in levels if folded(level) in map(folded, wanted)]
    notes = tuple(
        f'Left out the index "{level}"; reset_index() makes it a column.' for level in levels if level not in asked
    )
    frame = frame.reset_index(asked) if asked else frame
    header = [_name_of(label) for label in frame.columns]
    chunk = frame.set_axis(range(len(header)), axis="columns").reset_index(drop=True)
    return Cells(origin, header, len(header), lambda _: iter([chunk]), lambda: len(chunk), notes)


def _file_cells(name: str, reading: Reading, wanted: Collection[str], new_rows: bool) -> Cells:
    path = expanded(name)
    try:
        if not path.is_file():
            found = "is not a file" if path.exists() else "does not exist"
            raise InputError(f"{name} {found}; expected a CSV, Excel or Parquet file.")
        with path.open("rb") as stream:
            magic = stream.read(4)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}.") from error
    if not new_rows:
        limits.check_limit(name, path.stat().st_size, limits.BYTES, "bytes")
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        grid = open_workbook(path, reading, wanted)
    elif reading.sheet is not None and not new_rows:
        raise InputError(f"{name} is not a workbook, so it has no sheets. Leave out --sheet.")
    elif magic == b"PAR1":
        return _parquet_cells(path, Origin(name))
    else:
        grid = open_delimited(path, reading)
    return _grid_cells(grid, name, reading, wanted, new_rows)


def _grid_cells(grid: Grid, name: str, reading: Reading, wanted: Collection[str], new_rows: bool) -> Cells:
    if not grid.head:
        below = f" below the {reading.skip_rows:,} skipped lines (--skip-rows)" if reading.skip_rows else ""
        raise InputError(f"{name} is empty{below}; expected a table.")
    limits.check_limit(name, max(len(row.cells) for row in grid.head), limits.COLUMNS, "columns")
    origin = Origin(name, "line" if grid.separator else "row", grid.separator)
    layout = find_layout(grid.head, reading.header, wanted, name)
    sieve, width = Sieve(layout, name, reading.skip_bad_lines, new_rows), len(layout.names)

    def chunks(aside: SetAside) -> Iterator[pd.DataFrame]:
        aside.add("title", [row.line for row in layout.titles])
        return _one_ahead(sieve.data_rows(grid.blocks(layout.first_line, width), aside))

    notes = grid.notes + _header_notes(layout, origin.place, reading)
    header = layout.names if layout.header else None
    return Cells(origin, header, width, chunks, grid.count_rows, notes, layout.unused)


def _one_ahead(chunks: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Each chunk is split into cells on another thread, while the caller converts the one before."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = thread.submit(next, chunks, None)
            yield chunk


def _header_notes(layout: Layout, place: str, reading: Reading) -> tuple[str, ...]:
    if len(layout.header) > 1:
        return (f"Read {place}s {layout.header[0].line} to {layout.header[-1].line} as the header.",)
    if not layout.header and reading.header is None:
        return ("Found no header, so the columns are column_1, column_2, …; --header says there is one.",)
    return ()


@contextmanager
def _parquet(path: Path) -> Iterator[pa.parquet.ParquetFile]:
    try:
        with pa.parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not readable Parquet ({error}). Write it again.") from error


def _parquet_cells(path: Path, origin: Origin) -> Cells:
    with _parquet(path) as file:
        header, rows = [name.strip() for name in file.schema_arrow.names], file.metadata.num_rows

    def chunks(_: SetAside) -> Iterator[pd.DataFrame]:
        # As floats, long ids with gaps among them would lose digits.
        types = {pa.int64(): pd.Int64Dtype(), pa.int32(): pd.Int32Dtype()}
        start = 0
        with _parquet(path) as file:
            for batch in file.iter_batches(rows_in_block(len(header))):
                chunk = batch.to_pandas(ignore_metadata=True, types_mapper=types.get)
                chunk.columns, chunk.index = range(len(header)), range(start, start + len(chunk))
                start += len(chunk)
                yield chunk

    return Cells(origin, header, len(header), chunks, lambda: rows)


def expanded(name: str | Path) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111  (pathlib's raises on a name like ~$book.xlsx)
