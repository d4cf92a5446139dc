"""The numbers of a finished sweep."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from kexp.results.record import Record


@dataclass(frozen=True, repr=False, eq=False)
class SweepRecord:
    """`summary` is the content of sweep.json, `trials` of trials.csv, and `best` is the winner's run."""

    summary: dict[str, Any]
    trials: pd.DataFrame
    best: Record


def history_file(folder: Path, trial: int) -> Path:
    return folder / "histories" / f"trial_{trial}.csv"
