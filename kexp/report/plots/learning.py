"""Plots against the epoch."""

from kexp.errors import InputError
from kexp.report.plots.canvas import BLUE, COLOURS, FAINT, GREY, ORANGE, Plot, drawing, whole_numbers
from kexp.report.text import counted, number, shorten
from kexp.report.wording import simulated
from kexp.results.comparison import Comparison
from kexp.results.record import Record


def curve(record: Record, skip: int = 0) -> Plot:
    """The averaged validation curve over its folds, without the first `skip` epochs if two or more remain."""
    if skip < 0:
        raise InputError(f"skip (--skip) is {skip}; expected a number of epochs, 0 or more.")
    monitor, best = record.summary["monitor"], record.best_epoch
    mean = record.curve[monitor]
    first = skip + 1 if skip + 1 < len(mean) else 1
    title = f"Validation curve{_since(first)}"
    title += f" (too short to cut {counted(skip, 'epoch')})" * (first <= skip)
    with drawing(title, simulated(record.summary)) as plot:
        axes = plot.panel("epoch", shorten(monitor, 30))
        whole_numbers(axes)
        for _, fold in record.history.groupby(["repeat", "fold"]):
            shown = fold[fold["epoch"] >= first]
            (behind,) = axes.plot(shown["epoch"], shown[monitor], color=FAINT, linewidth=0.7)
        (line,) = axes.plot(mean.loc[first:], color=BLUE, linewidth=1.6)
        marked = mean.loc[max(first, best) : best]
        (mark,) = axes.plot(marked, "o", color=ORANGE, markeredgecolor="white", markersize=8)
        label = f"best: {number(mean[best])} at epoch {best:,}" + " (cut off)" * (best < first)
        plot.key([(line, "mean"), (behind, counted(len(record.summary["folds"]), "fold")), (mark, label)])
    return plot


def training(record: Record) -> Plot:
    """Training against validation, both averaged over the folds."""
    means, name = record.curve, record.summary["monitor"].removeprefix("val_")
    if not {name, f"val_{name}"} <= set(means):
        name = "loss"
    with drawing("Training against validation", simulated(record.summary)) as plot:
        axes = plot.panel("epoch", shorten(name, 30))
        whole_numbers(axes)
        marker = "o" if len(means) == 1 else ""
        (trained,) = axes.plot(means[name], color=ORANGE, linewidth=1.3, marker=marker)
        (validated,) = axes.plot(means[f"val_{name}"], color=BLUE, linewidth=1.3, marker=marker)
        best = axes.axvline(record.best_epoch, color=GREY, linewidth=1, linestyle=":")
        plot.key([(trained, "training"), (validated, "validation"), (best, f"best epoch {record.best_epoch:,}")])
    return plot


def comparison(comparison: Comparison) -> Plot:
    """The runs' averaged curves, each with its best epoch. Of many runs, the leaders are coloured."""
    monitor, records = comparison.monitor, comparison.records
    footnote = max(simulated(record.summary) for record in records.values())
    # The steep first epochs would hide the differences, so they go as long as no best epoch goes too.
    first = min(min(each.summary["settings"]["skip"] + 1, each.best_epoch) for each in records.values())
    with drawing(f"Validation curves{_since(first)}, best run first", footnote) as plot:
        axes, key = plot.panel("epoch", shorten(monitor, 30)), []
        whole_numbers(axes)
        for place, (name, record) in enumerate(records.items()):
            colour = COLOURS[place] if place < len(COLOURS) else FAINT
            mean, best = record.curve[monitor].loc[first:], [record.best_epoch - first]
            (line,) = axes.plot(mean, "o-", markevery=best, mec="white", color=colour, zorder=2 + 1 / (1 + place))
            key.append((line, shorten(name, 50)))
        plot.key(key[: len(COLOURS)], columns=1)
    return plot


def _since(first: int) -> str:
    return f" from epoch {first:,}" if first > 1 else ""
