"""Writes tables as CSV or Parquet, whole or not at all, and so that no text runs as a formula."""

import io
import itertools
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from kexp.errors import InputError
from kexp.io.atomic import replacing
from kexp.io.table import rows_in_block

# A spreadsheet runs text that starts like this, and an apostrophe in front stops it. Text that already
# has apostrophes there gets one more, so that taking one off always restores what was written.
_FORMULA = r"^'*(?:[\s\x00\x{a0}\x{feff}]*[-=+@\x{ff0d}\x{ff1d}\x{ff0b}\x{ff20}]|[\t\r\n])"
_NUMBER = r"^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"
_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".json", ".gz", ".zip")


def write_table(frames: pd.DataFrame | Iterable[pd.DataFrame], path: Path) -> int:
    """Write one frame, or a stream of frames with the same columns, and return the number of rows."""
    suffix = path.suffix.lower()
    if suffix in _NOT_WRITTEN or (path.exists() and not path.is_file()):
        raise InputError(f"cannot write a table to {path}; expected a file name ending in .csv or .parquet.")
    stream = iter([frames] if isinstance(frames, pd.DataFrame) else frames)
    stream = itertools.chain([next(stream, pd.DataFrame())], stream)
    with replacing(path.resolve() if path.is_symlink() else path) as file:
        return _write_parquet(stream, file) if suffix == ".parquet" else _write_csv(stream, file, _separator(path))


def read_written(path: Path, text: Collection[str] = ()) -> pd.DataFrame:
    """Read a CSV that `write_table` wrote. The columns in `text` stay text even if they hold only digits."""
    frame = pd.read_csv(
        path,
        sep=_separator(path),
        dtype=dict.fromkeys(_escaped(_strings(text)).to_pylist(), "str"),
        keep_default_na=False,
        na_values=[""],
        skip_blank_lines=False,
        low_memory=False,
    )
    for name, values in frame.items():
        if isinstance(values.dtype, pd.StringDtype):
            frame[name] = pd.array(_unescaped(pa.array(values)), dtype="str")
    return frame.set_axis(_unescaped(_strings(frame.columns)).to_pylist(), axis="columns")


def _separator(path: Path) -> str:
    return "\t" if path.suffix.lower() == ".tsv" else ","


def _strings(texts: Iterable[object]) -> pa.Array:
    return pa.array([str(text) for text in texts], pa.large_string())


def _joined(*parts: pa.Array | str, between: str = "") -> pa.Array:
    arrays = (pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in (*parts, between))
    return pc.binary_join_element_wise(*arrays)


def _would_run(text: pa.Array) -> pa.Array:
    return pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER))


def _escaped(text: pa.Array) -> pa.Array:
    return pc.if_else(_would_run(text), _joined("'", text), text)


def _unescaped(text: pa.Array) -> pa.Array:
    rest = pc.utf8_slice_codeunits(text, 1)
    return pc.if_else(pc.and_(pc.starts_with(text, "'"), _would_run(rest)), rest, text)


def _text_fields(text: pa.Array) -> pa.Array:
    text = _escaped(text)
    quoted = _joined('"', pc.replace_substring(text, '"', '""'), '"')
    # Semicolons and tabs too: where a spreadsheet splits on them, what follows would start a cell.
    return pc.if_else(pc.match_substring_regex(text, r'[",;\t\r\n]'), quoted, text)


def _fields(values: pd.Series) -> pa.Array:
    """A column as CSV fields. Arrow's own writer would quote every label and write 1.0 as 1."""
    if values.dtype.kind in "iu":
        fields = pa.array(values).cast(pa.large_string())
    elif values.dtype.kind == "f":
        digits = pa.array(values).cast(pa.float64()).cast(pa.large_string())
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(digits, "-"))
        fields = pc.if_else(whole, _joined(digits, ".0"), digits)
    else:
        fields = _text_fields(pa.array(values.astype("str"), pa.large_string()))
    return fields.fill_null("")


def as_csv(frame: pd.DataFrame) -> bytes:
    _write_csv([frame], file := io.BytesIO(), ",")
    return file.getvalue()


def print_table(frames: Iterable[pd.DataFrame]) -> None:
    """In UTF-8 like a file, since the console's encoding may lack the letters that tell labels apart."""
    _write_csv(frames, sys.stdout.buffer, ",")


def _write_csv(frames: Iterable[pd.DataFrame], file: IO[bytes], separator: str) -> int:
    rows = 0
    for number, frame in enumerate(frames):
        if number == 0:
            file.write(separator.join(_text_fields(_strings(frame.columns)).to_pylist()).encode() + b"\n")
        step = rows_in_block(frame.shape[1])
        for start in range(0, len(frame), step):
            columns = (_fields(values) for _, values in frame.iloc[start : start + step].items())
            lines = _joined(*columns, between=separator).to_pylist()
            # Most readers would skip a blank line, and so lose the row.
            file.write("\n".join(line or '""' for line in lines).encode() + b"\n")
        rows += len(frame)
    return rows


def _arrow_table(frame: pd.DataFrame) -> pa.Table:
    # Labels become plain text: each frame of a stream has its own categories, and objects may be mixed.
    plain = (values.astype("str") if _holds_labels(values) else values for _, values in frame.items())
    arrays = [pa.array(values) for values in plain]
    arrays = [array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array for array in arrays]
    return pa.table(arrays, names=[str(name) for name in frame.columns])


def _holds_labels(values: pd.Series) -> bool:
    return values.dtype == object and pd.api.types.infer_dtype(values).startswith(("mixed", "string", "empty"))


def _write_parquet(frames: Iterator[pd.DataFrame], file: IO[bytes]) -> int:
    tables = map(_arrow_table, frames)
    first, rows = next(tables), 0
    with pa.parquet.ParquetWriter(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table.cast(first.schema))
            rows += table.num_rows
    return rows
