"""From a file or a DataFrame to typed columns."""

import dataclasses
import hashlib
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from kexp.data.table import Column, ColumnKind, Table, position_of
from kexp.errors import InputError, not_found
from kexp.settings import Reading

Source = str | Path | pd.DataFrame


def named_like_id(name: str) -> bool:
    return bool(re.search(r"(?i:^id$|[_ ]id$|^no$|^unnamed: 0$)|[a-z](Id|ID)$", name))


def _cells(source: Source, **options: Any) -> pd.DataFrame:
    if not isinstance(source, pd.DataFrame) and not Path(source).is_file():
        raise InputError(f"no file {source}")
    frame = source if isinstance(source, pd.DataFrame) else pd.read_csv(source, **options)
    return frame.rename(columns=lambda name: str(name).strip())


def _kind(values: pd.Series) -> ColumnKind:
    if values.nunique() <= 1:
        return "constant"
    if named_like_id(str(values.name)):
        return "id"
    if values.dtype.kind in "iuf":
        return "number"
    if values.dtype.kind == "M" or values.dropna().astype(str).str.match(r"\d{4}-\d\d-\d\d").all():
        return "date"
    return "text" if values.nunique() > 0.9 * len(values) else "category"


def _typed(values: pd.Series, kind: str) -> pd.Series:
    if kind == "number":
        return values.astype("float64")
    if kind == "date":
        return pd.to_datetime(values)
    return values.astype("str").str.strip().astype("category") if kind == "category" else values


def read_table(
    source: Source,
    reading: Reading = Reading(),
    *,
    ignore: Collection[str] = (),
    required: Collection[str] = (),
) -> Table:
    cells = _cells(source).reset_index(drop=True)
    kinds: dict[str, Any] = {name: _kind(cells[name]) for name in cells.columns} | dict(reading.column_kinds)
    frame = pd.DataFrame({name: _typed(cells[name], kind) for name, kind in kinds.items()})
    columns = tuple(Column(name, kind, "from its values") for name, kind in kinds.items())
    name = source.attrs.get("source", "DataFrame") if isinstance(source, pd.DataFrame) else str(source)
    return Table(frame, columns, name, hashlib.sha256(cells.to_csv().encode()).hexdigest())


def retype(table: Table, name: str, kind: ColumnKind, reading: Reading = Reading()) -> Table:
    old = table.column(name)
    frame = table.frame.copy(deep=False)
    frame[old.name] = _typed(frame[old.name], kind)
    columns = tuple(Column(c.name, kind, "as asked") if c is old else c for c in table.columns)
    return dataclasses.replace(table, frame=frame, columns=columns)


def read_like(
    source: Source,
    columns: Sequence[Column],
    reading: Reading = Reading(),
    *,
    keep: Sequence[str] = (),
    file_columns: Sequence[str] = (),
    chunk_rows: int = 100_000,
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    cells = _cells(source, dtype=str)

    def find(name: str) -> pd.Series:
        position = position_of(name, list(cells.columns))
        if position is None:
            raise not_found("column", name, list(cells.columns), "the new rows")
        return cells.iloc[:, position]

    typed = pd.DataFrame({c.name: _typed(find(c.name), c.kind) for c in columns}, index=cells.index)
    yield typed, pd.DataFrame({name: find(name) for name in keep}, index=cells.index)


def describe(table: Table) -> dict[str, Any]:
    def entry(column: Column) -> dict[str, Any]:
        values = table.frame[column.name]
        figures = {
            f: float(values.agg(f)) if column.kind == "number" else None for f in ("mean", "min", "max")
        }
        counts = {"missing": int(values.isna().sum()), "distinct": int(values.nunique())}
        return {"name": column.name, "kind": column.kind, "reason": column.reason, **counts, **figures}

    return {
        "rows": len(table.frame),
        "columns": [entry(c) for c in table.columns],
        "notes": list(table.notes),
    }
