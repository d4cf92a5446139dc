"""`Sweep`: a finished search, with its trials, its plots and its winner."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from kexp.errors import InputError
from kexp.io.atomic import replacing, writing
from kexp.io.folders import (
    BEST,
    JOURNAL,
    SUMMARY,
    SWEEP,
    TRIALS,
    claimed_for_copy,
    find_run,
    follow_latest,
    read_json,
    reading,
    sizes_of,
    write_json,
)
from kexp.io.writing import write_table
from kexp.report import page, plots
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
        file = history_file(self.folder, trial)
        scored = self.trials["trial"][self.trials["status"] != "failed"]
        if not file.exists() and trial not in scored.tolist():
            raise InputError(f"trial {trial} has no history; expected the number of one that was done or pruned.")
        return read_table_file(self.folder, self.summary, file)

    def plot_progress(self) -> Figure:
        return plots.progress(self)

    def plot_hyperparameters(self) -> Figure:
        return plots.hyperparameters(self)

    def plot_width_against_rate(self) -> Figure | None:
        """None unless hyperparameters named like a width and a learning rate both vary."""
        return plots.width_against_rate(self)

    def save(self, path: str | Path) -> None:
        """Copy the sweep to a new or empty folder, from which it can be extended."""
        load_sweep(self.folder)  # a sweep that is no longer whole is not copied
        names = [file.relative_to(self.folder) for file in self.folder.rglob("*") if file.is_file()]
        names = [name for name in names if not any(part.startswith(".") for part in name.parts)]
        with claimed_for_copy(Path(path)):
            # The files that mark a run or sweep as whole come last.
            for name in sorted(names, key=lambda name: (name == Path(SWEEP), name.name in (SUMMARY, JOURNAL))):
                _copy(self.folder / name, path / name)

    def finish(self) -> None:
        """Write the trials, the page and, last, the summary that marks the folder as whole."""
        write_table(self.trials, self.folder / TRIALS)
        histories = (history_file(self.folder, trial) for trial in self.trials["trial"])
        self.summary["sizes"] = sizes_of(self.folder, [self.folder / TRIALS, *filter(Path.exists, histories)])
        with page.if_possible():
            page.write_sweep_report(self, self.folder)
        write_json(self.folder / SWEEP, self.summary)

    def __repr__(self) -> str:
        return f"<Sweep {self.summary['task']}: {len(self.trials)} trials, won by trial {self.summary['winner']}>"

    def _repr_html_(self) -> str:
        return page.sweep_html(self)


def _copy(source: Path, destination: Path) -> None:
    with writing(destination):
        destination.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as original, replacing(destination) as copy:
        shutil.copyfileobj(original, copy)


def load_sweep(path: str | Path) -> Sweep:
    folder = follow_latest(Path(path)).resolve()
    if not (folder / SWEEP).exists():
        raise InputError(f"{path} is not a finished sweep: it has no {SWEEP}. Repeat its command to finish it.")
    summary = read_json(folder / SWEEP)
    with reading(folder / SWEEP):
        words = ("reason", *(name for name, entry in summary["space"].items() if entry["words"]))
    return Sweep(summary, read_table_file(folder, summary, folder / TRIALS, words), load(folder / BEST), folder)


def redraw(path: Path) -> Path:
    """Draw the plots and page of a run or sweep again, and return the page."""
    folder = follow_latest(path)
    if not (folder / SWEEP).exists():
        page.write_report(load(folder), find_run(folder))
        return find_run(folder) / page.PAGE
    sweep = load_sweep(folder)
    page.write_report(sweep.best, folder / BEST)
    page.write_sweep_report(sweep, folder)
    return folder / page.PAGE
