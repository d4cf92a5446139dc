"""The numbers of a finished run, and the files that hold them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from kexp.data.target import Target
from kexp.data.writing import read_written, write_table
from kexp.results import curves
from kexp.results.folder import SUMMARY, damaged, read_json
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


def write_tables(record: Record, folder: Path) -> None:
    for name in ("history", "oof", "test", "importance"):
        if (table := getattr(record, name)) is not None:
            write_table(table, folder / f"{name}.csv")


def read_record(folder: Path) -> Record:
    summary = read_json(folder / SUMMARY)
    target = Target.from_dict(summary["target"])
    words = any(isinstance(label, str) for label in target.classes)
    labels = (*columns_for("truth", target), *columns_for("prediction", target)) if words else ()
    folds = summary["folds"]
    return Record(
        summary,
        history=read_table_file(folder / "history.csv", sum(fold["epochs"] for fold in folds)),
        oof=read_table_file(folder / "oof.csv", sum(fold["n_val"] for fold in folds), labels),
        test=read_table_file(folder / "test.csv", summary["rows"]["test"], labels) if summary["rows"]["test"] else None,
        importance=read_table_file(folder / "importance.csv", None, ("column",)),
    )


def read_table_file(path: Path, rows: int | None, text: tuple[str, ...] = ()) -> pd.DataFrame:
    try:
        table = read_written(path, text)
    except (OSError, ValueError) as problem:
        raise damaged(path, problem) from None
    if rows not in (None, len(table)):
        raise damaged(path, ValueError(f"{len(table):,} rows of {rows:,}"))
    return table
