"""The numbers of a finished run, and the files that hold them."""

from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import numpy as np
import pandas as pd

from kexp.data.target import Target
from kexp.io.folders import RUN_TABLES, SUMMARY, check_size, damaged, reading, sizes_of, unchanged
from kexp.io.writing import read_written, write_table
from kexp.results import curves
from kexp.results.predictions import columns_for

# A stored table of more bytes than this is read when it is first used.
LARGE = 1_000_000

Value = TypeVar("Value")


class Deferred(Generic[Value]):
    """A dataclass field that may be given as a function, which is called when the field is first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, instance: object, value: Value | Callable[[], Value]) -> None:
        vars(instance)[self.name] = value

    def __get__(self, instance: object, owner: type) -> Value:
        if instance is None:
            raise AttributeError(self.name)  # tells the dataclass that there is no default
        if callable(value := vars(instance)[self.name]):
            value = vars(instance)[self.name] = value()
        return cast(Value, value)


@dataclass(frozen=True, repr=False, eq=False)
class Record:
    """`summary` is the content of summary.json; each table is the CSV file of its name."""

    summary: dict[str, Any]
    history: Deferred[pd.DataFrame] = Deferred()
    oof: Deferred[pd.DataFrame] = Deferred()
    test: Deferred[pd.DataFrame | None] = Deferred()
    importance: Deferred[pd.DataFrame] = Deferred()

    @cached_property
    def target(self) -> Target:
        return Target.from_dict(self.summary["target"])

    @property
    def best_epoch(self) -> int:
        """The best epoch of the fold-averaged curve."""
        return int(self.summary["best_epoch"])

    @cached_property
    def curve(self) -> pd.DataFrame:
        """The history averaged over the folds, indexed by epoch."""
        return curves.average(self.history)

    @property
    def folds(self) -> pd.DataFrame:
        """A row for each fold: its own best epoch, best and final value, and its scores."""
        rows = [
            {name: value for name, value in fold.items() if not isinstance(value, dict)} | fold["scores"]
            for fold in self.summary["folds"]
        ]
        return pd.DataFrame(rows)

    def fold_errors(self, metric: str, baseline: str | None = None) -> curves.Floats:
        """Each fold's score: the network's, or that of a baseline."""
        scores = (fold["baselines"][baseline] if baseline else fold["scores"] for fold in self.summary["folds"])
        return np.array([each[metric] for each in scores], dtype=np.float64)


def write_tables(record: Record, folder: Path) -> dict[str, int]:
    """Returns the size of each file."""
    tables = {folder / file: getattr(record, name) for name, file in RUN_TABLES.items()}
    files = [file for file, table in tables.items() if table is not None]
    for file in files:
        write_table(tables[file], file)
    return sizes_of(folder, files)


def read_record(folder: Path, summary: dict[str, Any]) -> Record:
    """The run whose summary was read from this folder. The record gets a copy of it, which its user may change."""
    with reading(folder / SUMMARY):
        target, folds, tested = Target.from_dict(summary["target"]), summary["folds"], summary["rows"]["test"]
        epochs, validated = (sum(fold[count] for fold in folds) for count in ("epochs", "n_val"))
    words = any(isinstance(label, str) for label in target.classes)
    labels = (*columns_for("truth", target), *columns_for("prediction", target)) if words else ()
    table = partial(_stored_table, folder, summary)
    return Record(
        deepcopy(summary),
        history=table("history", rows=epochs),
        oof=table("oof", labels, rows=validated),
        test=table("test", labels, rows=tested) if tested else None,
        importance=table("importance", ("column",)),
    )


def _stored_table(
    folder: Path, summary: dict[str, Any], name: str, text: Collection[str] = (), rows: int | None = None
) -> pd.DataFrame | Callable[[], pd.DataFrame]:
    """The table, or for a large one that has its full size, a function that reads it."""
    file = folder / RUN_TABLES[name]
    check_size(folder, file, summary)
    read = partial(_read_unchanged, folder, summary, file, text, rows)
    return read if summary.get("sizes", {}).get(file.name, 0) > LARGE else read()


def _read_unchanged(folder: Path, summary: dict[str, Any], *table: Any) -> pd.DataFrame:
    with unchanged(folder, summary):
        return read_table_file(folder, summary, *table)


def read_table_file(
    folder: Path, summary: dict[str, Any], file: Path, text: Collection[str] = (), rows: int | None = None
) -> pd.DataFrame:
    """A table of a run or sweep, if it is all there."""
    check_size(folder, file, summary)
    with reading(file):
        table = read_written(file, text)
    if rows not in (None, len(table)):
        raise damaged(file, f"{len(table):,} rows of {rows:,}")
    return table
