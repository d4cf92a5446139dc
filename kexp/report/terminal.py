"""Results for the terminal. Each function returns something for a rich console to print."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from rich.console import Group, RenderableType

from kexp.report import sweeps, tables, wording
from kexp.report.comparisons import comparison_summary
from kexp.report.sheet import SCREEN, Sheet, line
from kexp.report.text import count, number, shorten
from kexp.results import diagnostics
from kexp.results.record import Record
from kexp.results.sweep_record import SweepRecord
from kexp.results.verdict import standings

__all__ = ["comparison_summary", "run_summary", "sweep_summary", "weights_table"]

MAIN_SCORES = {
    "regression": ("mae", "rmse", "r2"),
    "binary": ("accuracy", "log_loss", "roc_auc"),
    "multiclass": ("accuracy", "log_loss", "macro_f1"),
    "multilabel": ("accuracy", "log_loss", "macro_f1"),
}
MOST_FOLDS = 10
MOST_CLASSES = 10
WEAKEST_CLASSES = 4
MOST_WEIGHT_ROWS = 24
LEADERS = 5
MOST_FAILURES = 3
LABEL = 20


def run_summary(record: Record) -> RenderableType:
    """The folds, the result and a classifier's errors, on one screen."""
    title = _title(record, f"{wording.subject(record)}, {wording.engine(record)}")
    parts = [*title, tables.folds(record, MOST_FOLDS), "", *_result(record)]
    return Group(*parts) if record.target.kind == "regression" else Group(*parts, "", *_errors(record))


def sweep_summary(sweep: SweepRecord) -> RenderableType:
    """The best trials, the failures, the winner's result, and which figure to quote."""
    failures = sweeps.failures(sweep, width=2 * SCREEN)
    if len(failures) > MOST_FAILURES:
        failures[MOST_FAILURES:] = ["trials.csv holds the other failures."]
    return Group(
        *_title(sweep.best, sweeps.subject(sweep)),
        sweeps.leaders(sweep, LEADERS),
        line(sweeps.gain(sweep)),
        *(line(failure, "yellow") for failure in failures),
        "",
        *_result(sweep.best),
        "",
        line(sweeps.OPTIMISM),
        line(sweeps.figure_to_quote(sweep), "bold"),
    )


def _title(record: Record, subject: str) -> Iterator[RenderableType]:
    yield line(shorten(record.summary["task"], 30), "bold") + line(f": {subject}", "not bold")
    if simulated := wording.simulated(record.summary):
        yield line(simulated, "yellow")


def _result(record: Record) -> Iterator[RenderableType]:
    yield tables.scores(record, MAIN_SCORES[record.target.kind])
    yield line(wording.epochs(record))
    if doubts := wording.doubts(standings(record)):
        yield line(doubts, "yellow")


def _errors(record: Record) -> Iterator[RenderableType]:
    scores, pooled = diagnostics.class_scores(record), wording.pooled(record)
    if record.target.kind != "multilabel" and len(scores) <= MOST_CLASSES:
        sheet = _confusion(diagnostics.confusion(record), scores)
        if sheet.width <= SCREEN:
            yield line(f"True classes down, predicted across ({pooled})", "dim")
            yield sheet
            return
    if len(scores) > MOST_CLASSES:
        yield line(f"The weakest of {len(scores):,} ({pooled}); report.html has them all", "dim")
        scores = scores.sort_values("f1", kind="stable").head(WEAKEST_CLASSES)
    else:
        yield line(f"Each label ({pooled})", "dim")
    yield tables.classes(scores.rename(index=lambda label: shorten(label, 2 * LABEL)))


def _confusion(matrix: pd.DataFrame, scores: pd.DataFrame) -> Sheet:
    """The matrix beside the per-class scores. Labels too long to head its columns get letters."""
    rates = [row[1:-1] for row in tables.classes(scores).lines]
    counts = [list(map(count, row)) for row in matrix.to_numpy()]

    def sheet(down: list[str], across: list[str]) -> Sheet:
        rows = [[label, *cells, *rest] for label, cells, rest in zip(down, counts, rates[1:], strict=True)]
        return Sheet(["", *across, *rates[0]], rows)

    labels = [shorten(label, LABEL) for label in matrix.index]
    if (named := sheet(labels, labels)).width <= SCREEN:
        return named
    letters = [f"({chr(ord('a') + position)})" for position in range(len(labels))]
    return sheet([f"{letter} {label}" for letter, label in zip(letters, labels, strict=True)], letters)


def weights_table(weights: Mapping[str, pd.DataFrame]) -> RenderableType:
    """Each layer's parameters. A large table keeps its first rows and columns, and its last row."""
    return Group(*(part for name, table in weights.items() for part in ("", *_weights(name, table))))


def _weights(name: str, table: pd.DataFrame) -> Iterator[RenderableType]:
    # The last row is kept because that is where a layer's bias goes.
    shown = table if len(table) <= MOST_WEIGHT_ROWS else table.iloc[[*range(8), -1]]
    shown = shown.iloc[:, : SCREEN // 7]
    like = np.abs(shown.to_numpy()).max()
    cells = [["", *(shorten(column, LABEL) for column in shown.columns)]]
    cells += [[shorten(label, 28), *(number(x, like) for x in row)] for label, *row in shown.itertuples()]
    if len(shown) < len(table):
        cells.insert(-1, ["…", *[""] * shown.shape[1]])
    while (sheet := Sheet(cells[0], cells[1:])).width > SCREEN:
        cells = [row[:-1] for row in cells]
    size = len(shown), len(sheet.header) - 1
    cut = "" if size == table.shape else " (showing {} × {} of {:,} × {:,})".format(*size, *table.shape)
    yield line(name + cut, "bold")
    yield sheet
