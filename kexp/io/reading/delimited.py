"""CSV and its kin, gzipped or not, streamed in blocks."""

import csv
import gzip
import io
import itertools
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import chardet
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from kexp.errors import InputError
from kexp.io.reading import limits
from kexp.io.reading.dialect import dialect_of
from kexp.io.reading.grid import Grid, Row, block_of, block_of_columns, head_of
from kexp.settings import Reading

_BLOCK_CHARACTERS = 12_000_000
_ARROW_BYTES = 1_000_000  # small enough to stay in the processor's cache, which halves the time
_SAMPLE_BYTES, _SAMPLE_LINES = 100_000, 100


def open_delimited(path: Path, reading: Reading) -> Grid:
    encoding = reading.encoding or _encoding_of(path)
    skipped = reading.skip_rows or 0
    with _text(path, encoding, skipped) as stream:
        sample = list(itertools.islice(_lines(stream, path), _SAMPLE_LINES))
    file = _File(path, encoding, dialect_of(sample, reading.separator))
    with _text(path, encoding, skipped) as stream:
        head = head_of(file.rows(_lines(stream, path), skipped + 1))
    guessed = not reading.encoding and not encoding.startswith("utf")
    notes = (f"Read the text as {encoding}; if letters look wrong, pass --encoding.",) if guessed else ()
    return Grid(head, file.blocks, lambda: _count_lines(path), file.dialect["delimiter"], notes)


@contextmanager
def _bytes(path: Path) -> Iterator[Any]:
    with path.open("rb") as stream:
        try:
            yield gzip.open(stream) if stream.peek(2).startswith(b"\x1f\x8b") else stream  # noqa: SIM115
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path} is a damaged gzip file ({error}). Fetch or pack it again.") from error


@contextmanager
def _text(path: Path, encoding: str, skipped: int) -> Iterator[TextIO]:
    with _bytes(path) as raw:
        try:
            stream = io.TextIOWrapper(raw, encoding)
        except LookupError as error:
            raise InputError(f'no text encoding "{encoding}" (--encoding). Try utf-8 or cp1252.') from error
        try:
            for _ in itertools.islice(_lines(stream, path), skipped):
                pass
            yield stream
        except UnicodeError as error:
            raise InputError(
                f"{path} is not all {encoding} text ({error}). Name its encoding with --encoding."
            ) from error


def _lines(stream: TextIO, path: Path) -> Iterator[str]:
    while line := stream.readline(limits.LINE_CHARACTERS + 1):
        limits.check_limit(str(path), len(line), limits.LINE_CHARACTERS, "characters in a line", "Is it a table?")
        yield line


def _pieces(path: Path) -> Iterator[bytes]:
    """The file's bytes, cut at line ends so that no character is split."""
    with _bytes(path) as stream:
        while piece := stream.read(_SAMPLE_BYTES):
            yield piece + stream.readline(_SAMPLE_BYTES // 2)


def _count_lines(path: Path) -> int:
    lines = size = 0
    for piece in _pieces(path):
        lines, size = lines + (piece.count(b"\n") or piece.count(b"\r")), size + len(piece)
        limits.check_limit(str(path), size, limits.BYTES, "bytes")
        if lines > limits.ROWS + 1:
            break
    return lines - 1


def _encoding_of(path: Path) -> str:
    # Lines of plain ASCII tell nothing and drown out the others. UTF-16, known by its NULs, is left whole.
    pieces = itertools.islice(_pieces(path), limits.BYTES // _SAMPLE_BYTES)
    sample = next((piece for piece in pieces if not piece.isascii() or b"\0" in piece), b"")
    if b"\0" not in sample:
        sample = b"".join(line for line in sample.splitlines(keepends=True) if not line.isascii())
    era = chardet.EncodingEra.MODERN_WEB
    encoding = chardet.detect(sample, encoding_era=era, prefer_superset=True, compat_names=False)["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not CSV text, a workbook or Parquet. If it is text, name its --encoding.")
    return encoding


@dataclass(frozen=True)
class _File:
    path: Path
    encoding: str
    dialect: dict[str, Any]

    def blocks(self, line: int, width: int) -> Iterator[pd.DataFrame]:
        """Arrow parses each block that is a row a line and all of one width; the csv module, the others."""
        with _text(self.path, self.encoding, line - 1) as stream:
            rest = _lines(stream, self.path)
            while text := stream.read(_BLOCK_CHARACTERS):
                if ending := next(rest, ""):
                    text += ending
                elif text.endswith("\n\n"):
                    text = text.rstrip("\n") + "\n"  # blank lines at the end would cost the fast way
                count = text.count("\n") + (not text.endswith("\n"))
                block = self._regular_block(text, range(line, line + count), width)
                if block is not None:
                    line += count
                    yield block
                    continue
                # The last row may run on past the block, inside quotes.
                lines, last = itertools.chain(io.StringIO(text), rest), line + count - 1
                rows = self.rows(lines, line, last)
                while some := list(itertools.islice(rows, 1_000_000 // width + 1)):
                    line = some[-1].line + 1 + sum(cell.count("\n") for cell in some[-1].cells)
                    yield block_of(some, width)

    def _regular_block(self, text: str, lines: range, width: int) -> pd.DataFrame | None:
        separator, quote, escape = (self.dialect[key] for key in ("delimiter", "quotechar", "escapechar"))
        if separator == " " or (quote in text and f"{separator} {quote}" in text):
            return None  # Arrow cannot skip the spaces before a field
        data, names = text.encode(), [str(place) for place in range(width)]
        try:
            table = pa.csv.read_csv(
                pa.BufferReader(data),
                pa.csv.ReadOptions(column_names=names, block_size=_ARROW_BYTES + 1000 * width),
                pa.csv.ParseOptions(
                    delimiter=separator,
                    quote_char=quote,
                    escape_char=escape or False,
                    newlines_in_values=quote in text,
                ),
                pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != len(lines) or "\n" in table.columns[-1][-1].as_py():
            return None
        return block_of_columns(table.columns, lines, width)

    def rows(self, lines: Iterable[str], line: int, last: int | None = None) -> Iterator[Row]:
        """The rows that start from `line` to `last`."""
        if self.dialect["delimiter"] == " ":
            lines = (text.strip() + "\n" for text in lines)
        ahead, behind = itertools.tee(lines)
        csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARACTERS))
        reader, first = csv.reader(ahead, **self.dialect), line
        try:
            for cells in reader:
                written = list(itertools.islice(behind, first + reader.line_num - line))
                if len(written) > 1 or (cells and "\n" in cells[-1]):
                    # Only a strict reader tells a text of several lines from a quote that swallows rows.
                    next(csv.reader(written, strict=True, **self.dialect))
                yield Row(line, cells)
                line += len(written)
                if last is not None and line > last:
                    return
        except csv.Error as error:
            raise InputError(
                f"line {line:,} of {self.path} opens a quote that is not closed. Close or remove it."
            ) from error
