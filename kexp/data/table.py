"""A table after reading: typed values, and the decision taken about each column."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

ColumnKind = Literal["number", "category", "date", "text", "id", "constant"]


@dataclass(frozen=True)
class Column:
    """How one column is read. Plain data, so that a saved run reads new files the same way."""

    name: str
    kind: ColumnKind
    reason: str
    spelling: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Table:
    """`frame` is indexed by data row from 0. Numbers are float64, dates datetime64, categories categorical."""

    frame: pd.DataFrame
    columns: tuple[Column, ...]
    source: str
    sha256: str
    notes: tuple[str, ...] = ()
