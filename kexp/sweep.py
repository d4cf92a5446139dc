"""`Sweep`: a finished search, with its trials, its plots and its winner."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from kexp.data.writing import read_written
from kexp.errors import InputError
from kexp.report import page, plots
from kexp.results.folder import BEST, LOCK, SWEEP, TRIALS, find_run, follow_latest, locked, read_json
from kexp.results.record import read_table_file
from kexp.results.sweep_record import SweepRecord, history_file
from kexp.run import Run, load


@dataclass(frozen=True, repr=False, eq=False)
class Sweep(SweepRecord):
    """What `Task.tune` and `kexp.load_sweep` return."""

    best: Run
    folder: Path

    def history(self, trial: int) -> pd.DataFrame:
        """Every epoch that a trial's folds ran."""
        if not history_file(self.folder, trial).exists():
            raise InputError(f"trial {trial} has no history; expected the number of one that was done or pruned.")
        return read_written(history_file(self.folder, trial))

    def plot_progress(self) -> Figure:
        return plots.progress(self)

    def plot_hyperparameters(self) -> Figure:
        return plots.hyperparameters(self)

    def plot_width_against_rate(self) -> Figure | None:
        """None unless hyperparameters named like a width and a learning rate both vary."""
        return plots.width_against_rate(self)

    def save(self, path: str | Path) -> None:
        """Copy the sweep to a new or empty folder, from which it can be extended."""
        with locked(Path(path), marker=None):
            shutil.copytree(self.folder, path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(LOCK))

    def __repr__(self) -> str:
        return f"<Sweep {self.summary['task']}: {len(self.trials)} trials, won by trial {self.summary['winner']}>"

    def _repr_html_(self) -> str:
        return page.sweep_html(self)


def load_sweep(path: str | Path) -> Sweep:
    folder = follow_latest(Path(path)).resolve()
    if not (folder / SWEEP).exists():
        raise InputError(f"{path} is not a finished sweep: it has no {SWEEP}. Repeat its command to finish it.")
    summary = read_json(folder / SWEEP)
    words = ("reason", *(name for name, entry in summary["space"].items() if entry["words"]))
    return Sweep(summary, read_table_file(folder / TRIALS, None, words), load(folder / BEST), folder)


def redraw(path: Path) -> Path:
    """Draw the plots and page of a run or sweep again, and return the page."""
    folder = follow_latest(path)
    page.write_report(load(folder), find_run(folder))
    if (folder / SWEEP).exists():
        page.write_sweep_report(load_sweep(folder), folder)
        return folder / page.PAGE
    return find_run(folder) / page.PAGE
