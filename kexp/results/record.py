"""The numbers of a finished run, and the files that hold them."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from kexp.data.target import Target
from kexp.data.writing import read_written, write_table
from kexp.results import curves
from kexp.results.folder import SUMMARY, check_size, damaged, read_json, reading, sizes_of
from kexp.results.predictions import columns_for


@dataclass(frozen=True, repr=False, eq=False)
class Record:
    """`summary` is the content of summary.json; each table is the CSV file of its name."""

    summary: dict[str, Any]
    history: pd.DataFrame
    oof: pd.DataFrame
    test: pd.DataFrame | None
    importance: pd.DataFrame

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


def write_tables(record: Record, folder: Path) -> dict[str, int]:
    """Returns the size of each file."""
    tables = {folder / f"{name}.csv": getattr(record, name) for name in ("history", "oof", "test", "importance")}
    files = [file for file, table in tables.items() if table is not None]
    for file in files:
        write_table(tables[file], file)
    return sizes_of(folder, files)


def read_record(folder: Path) -> Record:
    summary = read_json(folder / SUMMARY)
    with reading(folder / SUMMARY):
        target, folds, tested = Target.from_dict(summary["target"]), summary["folds"], summary["rows"]["test"]
        epochs, validated = (sum(fold[count] for fold in folds) for count in ("epochs", "n_val"))
    words = any(isinstance(label, str) for label in target.classes)
    labels = (*columns_for("truth", target), *columns_for("prediction", target)) if words else ()
    read = partial(read_table_file, folder, summary)
    return Record(
        summary,
        history=read(folder / "history.csv", rows=epochs),
        oof=read(folder / "oof.csv", labels, rows=validated),
        test=read(folder / "test.csv", labels, rows=tested) if tested else None,
        importance=read(folder / "importance.csv", ("column",)),
    )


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
