"""Plots of the out-of-fold predictions, and of the columns they rely on."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from rich.cells import cell_len

from kexp.report.plots.canvas import BLUE, COLOURS, FAINT, GREY, INK, Plot, drawing
from kexp.report.text import count, score_name, shorten
from kexp.report.wording import pooled, simulated
from kexp.results import diagnostics
from kexp.results.curves import Floats
from kexp.results.record import Record

MOST_POINTS = 5_000
MOST_TARGETS = 6
MOST_CLASSES = 30
MOST_COLUMNS = 20
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 1, "linestyle": "--"}


def errors(record: Record) -> Plot:
    """Predicted against actual, or the confusion matrix."""
    if record.target.kind == "regression":
        truth, values = diagnostics.truth(record), diagnostics.values(record)
        return _scatter(record, "Predicted against actual", ("actual {}", truth), ("predicted", values), 1)
    if record.target.kind == "multilabel":
        return _heatmap(record, diagnostics.outcomes(record), "Outcomes by label", "outcome", "label")
    return _heatmap(record, diagnostics.confusion(record), "Confusion matrix", "predicted", "true class")


def residuals(record: Record) -> Plot:
    values, misses = diagnostics.values(record), diagnostics.residuals(record)
    return _scatter(record, "Residuals", ("predicted {}", values), ("actual − predicted", misses), 0)


def _scatter(record: Record, title: str, x: tuple[str, Floats], y: tuple[str, Floats], slope: int) -> Plot:
    """A panel for each target, with the line on which perfect predictions would lie."""
    names, rows = record.target.names, diagnostics.sample(len(record.oof), MOST_POINTS)
    title += f", {len(rows):,} sampled" * (len(rows) < len(record.oof))
    title += f", {MOST_TARGETS} of {len(names)} targets" * (len(names) > MOST_TARGETS)
    width = 40 if len(names) == 1 else 14
    with drawing(title, simulated(record.summary), height=3) as plot:
        labels = [(x[0].format(shorten(name, width)), y[0]) for name in names[:MOST_TARGETS]]
        for target, axes in enumerate(plot.panels(labels)):
            across, opacity = x[1][rows, target], float(np.clip(15 / np.sqrt(len(rows)), 0.2, 0.8))
            axes.plot(across, y[1][rows, target], "o", color=BLUE, markersize=3, mew=0, alpha=opacity)
            ends = np.array([across.min(), across.max()])
            axes.plot(ends, ends * slope, **GUIDE)
    return plot


def _heatmap(record: Record, table: pd.DataFrame, title: str, x: str, y: str) -> Plot:
    """Counts, shaded by their share of the row."""
    square, totals = table.index.equals(table.columns), table.to_numpy().sum(axis=1)
    if len(table) > MOST_CLASSES:
        title += f", {MOST_CLASSES} commonest of {len(table):,}"
        sizes = diagnostics.class_scores(record)["rows"].to_numpy()
        kept = np.sort(np.argsort(-sizes, kind="stable")[:MOST_CLASSES])
        table, totals = table.iloc[kept, kept] if square else table.iloc[kept], totals[kept]
    else:
        title += f" ({pooled(record)})"
    counts = table.to_numpy()
    shares = counts / np.where(totals > 0, totals, 1)[:, None]
    size = 9 if len(table) <= 12 else 7
    with drawing(title, simulated(record.summary), float(np.clip(0.4 * len(table), 2, 4.2))) as plot:
        axes = plot.panel(f"{x} (shaded by share of the row)", y)
        axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
        axes.invert_yaxis()
        across = [shorten(label, 18) for label in table.columns]
        turned = max(map(cell_len, across)) * len(across) > 56
        axes.set_xticks(np.arange(len(across)) + 0.5, across, size=size, rotation=90 * turned)
        axes.set_yticks(np.arange(len(table)) + 0.5, [shorten(name, 18) for name in table.index], size=size)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        _write_counts(axes, counts, shares)
    return plot


def _write_counts(axes: Axes, counts: Floats, shares: Floats) -> None:
    """In every cell of a small matrix, and in the darker cells of a large one, where the number fits."""
    columns = counts.shape[1]
    for row, column in np.argwhere(shares >= (0 if columns <= 12 else 0.1)):
        text, colour = count(counts[row, column]), "white" if shares[row, column] > 0.55 else INK
        size = min(9 if columns <= 12 else 6, 400 / columns / len(text))
        if size >= 4:
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=size, color=colour)


def ranking(record: Record) -> tuple[Plot, Plot]:
    """The ROC and precision-recall plots. Of many classes, the weakest are coloured and the rest faint."""
    weakest_first = diagnostics.class_scores(record).sort_values("f1", kind="stable").index
    found = diagnostics.rankings(record, weakest_first[:MOST_CLASSES])
    order = weakest_first if len(found) > len(COLOURS) else found
    curves = {label: found[label] for label in order if label in found}
    roc = {label: (each.false_alarms, each.hits) for label, each in curves.items()}
    precision = {label: (each.recall, each.precision) for label, each in curves.items()}
    plots = (
        _rates(record, "ROC", "false positive rate", "true positive rate", roc, "default"),
        _rates(record, "Precision against recall", "recall", "precision", precision, "steps-post"),
    )
    plots[0].axes[0].plot([0, 1], [0, 1], **GUIDE)
    return plots


def _rates(
    record: Record, title: str, x: str, y: str, curves: dict[object, tuple[Floats, Floats]], drawstyle: str
) -> Plot:
    title += ", lowest F1 in colour" * (len(curves) > len(COLOURS))
    with drawing(title, simulated(record.summary)) as plot:
        axes, key = _unit_square(plot, x, y), []
        for place, (label, points) in enumerate(curves.items()):
            if place < len(COLOURS):
                (line,) = axes.plot(*points, color=COLOURS[place], linewidth=1.4, drawstyle=drawstyle)
                key.append((line, shorten(label, 18) if len(curves) > 1 else f"class {shorten(label, 40)}"))
            else:
                axes.plot(*points, color=FAINT, linewidth=0.7, zorder=1, drawstyle=drawstyle)
        if key:
            plot.key(key)
    return plot


def _unit_square(plot: Plot, x: str, y: str) -> Axes:
    axes = plot.panel(x, y)
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.04, 1.04))
    return axes


def calibration(record: Record) -> Plot:
    """How often a predicted probability came true. A larger dot holds more rows."""
    bands, target = diagnostics.calibration(record), record.target
    if target.kind == "binary":
        subject = f"class {shorten(target.classes[target.positive], 24)}"
    else:
        subject = "a label" if target.kind == "multilabel" else "the chosen class"
    with drawing("Calibration", simulated(record.summary)) as plot:
        axes = _unit_square(plot, f"predicted probability of {subject}", "share that came true")
        (perfect,) = axes.plot([0, 1], [0, 1], **GUIDE)
        axes.plot(bands["predicted"], bands["observed"], color=BLUE, linewidth=1)
        sizes = 8 + 200 * bands["share"]
        dots = axes.scatter(bands["predicted"], bands["observed"], sizes, color=BLUE, clip_on=False)
        plot.key([(dots, "sized by number of rows"), (perfect, "perfect")])
    return plot


def importance(record: Record) -> Plot:
    """Permutation importance of the leading columns, with its standard deviation over the folds."""
    rises = diagnostics.importance(record)
    top = rises.head(MOST_COLUMNS)
    title = "What the model uses" + f", {len(top)} of {len(rises):,} columns" * (len(top) < len(rises))
    with drawing(title, simulated(record.summary), height=max(1.2, 0.22 * len(top))) as plot:
        axes = plot.panel(f"rise in {score_name(record.summary['metric'])} when shuffled (± sd)", "column")
        places = np.arange(len(top))
        axes.barh(places, top["mean"], 0.65, color=BLUE)
        axes.hlines(places, top["mean"] - top["std"], top["mean"] + top["std"], color=INK, linewidth=1)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set_yticks(places, [shorten(name, 24) for name in top.index])
        axes.set_ylim(len(top) - 0.4, -0.6)
        axes.tick_params(axis="y", length=0)
    return plot
