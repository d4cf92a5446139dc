"""`Run`: a finished cross-validation, with its tables, its plots and a model that predicts."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.figure import Figure

from kexp.io.folders import SUMMARY, claimed_for_copy, find_run, follow_latest, read_json, unchanged, write_json
from kexp.report import page, plots
from kexp.report.progress import Display
from kexp.report.text import printable
from kexp.results import comparison
from kexp.results.comparison import Comparison
from kexp.results.intervals import half_widths
from kexp.results.record import Record, read_record, write_tables
from kexp.settings import Reading, as_names
from kexp.startup import load_keras

if TYPE_CHECKING:
    from kexp.predictor import Predictor


@dataclass(frozen=True, repr=False, eq=False)
class Run(Record):
    """What `Task.cross_validate` and `kexp.load` return."""

    # A function, so that a loaded run imports Keras only when it first predicts.
    predictor: Callable[[], "Predictor"] = dataclasses.field(kw_only=True)

    @classmethod
    def of(cls, record: Record, predictor: Callable[[], "Predictor"]) -> "Run":
        # Through vars, so that a table which has not been read yet stays so.
        return cls(*(vars(record)[field.name] for field in dataclasses.fields(Record)), predictor=predictor)

    @property
    def models(self) -> list[Any]:
        """The Keras models that predict: one after a refit, one for each fold in an ensemble."""
        return [network.model for network in self.predictor().networks]

    @property
    def weights(self) -> dict[str, pd.DataFrame]:
        """The learned parameters of the first model, which act on the encoded inputs."""
        return self.predictor().networks[0].parameters(self.target)

    def predict(
        self, rows: Any, *, interval: float | None = None, keep: str | Sequence[str] = (), **reading: Any
    ) -> pd.DataFrame:
        """One row of predictions for each row of a DataFrame, file or array, in the same order."""
        return pd.concat(self.predict_in_blocks(rows, interval=interval, keep=keep, **reading))

    def predict_in_blocks(
        self, rows: Any, *, interval: float | None = None, keep: str | Sequence[str] = (), **reading: Any
    ) -> Iterator[pd.DataFrame]:
        """`predict` for a file too large to hold, a block of rows at a time."""
        margins = None if interval is None else half_widths(self, interval)
        yield from self.predictor().tables(rows, Reading(**reading), as_names(keep), margins, Display().warn)

    def plot_curve(self, skip: int = 0) -> Figure:
        """The averaged validation curve, without its first `skip` epochs."""
        return plots.curve(self, skip)

    def plot_training(self) -> Figure:
        return plots.training(self)

    def plot_errors(self) -> Figure:
        """The confusion matrix, or predicted against actual."""
        return plots.errors(self)

    def plot_importance(self) -> Figure:
        return plots.importance(self)

    def save(self, path: str | Path) -> None:
        """Write the run to a new or empty folder."""
        with claimed_for_copy(Path(path)):
            self.write_into(Path(path))

    def write_into(self, folder: Path) -> None:
        """The summary comes last, so that a folder with one is whole."""
        self.predictor().save(folder / "model")
        self.summary["sizes"] = write_tables(self, folder)
        with page.if_possible():
            page.write_report(self, folder)
        write_json(folder / SUMMARY, self.summary)

    def __repr__(self) -> str:
        summary, metric = self.summary, self.summary["metric"]
        return f"<Run {summary['task']}: CV {metric} {summary['cv'][metric]['mean']:.4g}, best epoch {self.best_epoch}>"

    def _repr_html_(self) -> str:
        return page.run_html(self)


def load(path: str | Path) -> Run:
    """A saved run, or the winner of a saved sweep. No code from the folder is run."""
    folder = find_run(path).resolve()
    summary = read_json(folder / SUMMARY)
    return Run.of(read_record(folder, summary), cache(partial(_load_predictor, folder, summary)))


def _load_predictor(folder: Path, summary: dict[str, Any]) -> "Predictor":
    load_keras()
    from kexp.predictor import Predictor

    with unchanged(folder, summary):
        return Predictor.load(folder / "model")


def compare(*runs: Run | str | Path) -> Comparison:
    """Rank runs, or run folders, by their CV score, with a paired test of each against the best."""
    named: dict[str, Record] = {}
    for number, run in enumerate(_without_aliases(runs), start=1):
        name = run.summary["task"] if isinstance(run, Run) else printable(run)
        named[f"{name} ({number})" if name in named else name] = run if isinstance(run, Run) else load(run)
    return comparison.compare(named)


def _without_aliases(runs: Sequence[Run | str | Path]) -> Iterator[Run | str | Path]:
    """A second path to a folder is left out, as a shell's * finds the newest run again under `latest`."""
    first: dict[Path, str | Path] = {}
    for run in runs:
        if isinstance(run, Run) or first.setdefault(follow_latest(Path(run)).resolve(), run) == run:
            yield run
