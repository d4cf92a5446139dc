"""Plots of a sweep's trials. Those that were cut short are crosses, since their scores are provisional."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator

from kexp.report.plots.canvas import BLUE, GREY, INK, ORANGE, Plot, drawing
from kexp.report.text import number, setting, shorten
from kexp.report.wording import simulated
from kexp.results import leaderboard
from kexp.results.sweep_record import SweepRecord

MOST_PANELS = 12
FULL: dict[str, Any] = {"marker": "o", "linestyle": "", "color": BLUE, "markersize": 4, "alpha": 0.7}
SHORT: dict[str, Any] = {"marker": "x", "linestyle": "", "color": GREY, "markersize": 4, "alpha": 0.6}
WINNER: dict[str, Any] = {"marker": "*", "linestyle": "", "color": ORANGE, "markersize": 12, "mec": "white"}


def progress(sweep: SweepRecord) -> Plot:
    """The best score over time."""
    best = leaderboard.best_so_far(sweep)
    with drawing("Best score over time", simulated(sweep.best.summary)) as plot:
        axes = plot.panel("seconds", shorten(sweep.summary["monitor"], 30))
        seconds, scores = [*best.index, sweep.trials["finished"].max()], [*best, best.iloc[-1]]
        (line,) = axes.step(seconds, scores, where="post", color=INK, linewidth=1.2)
        key = [(line, "best so far"), *_trials(axes, sweep, sweep.trials["finished"])]
        if (default := leaderboard.default_score(sweep)) is not None:
            key.append((axes.axhline(default, color=GREY, linewidth=1, linestyle=":"), "defaults"))
        axes.set_xlim(left=0)
        plot.key(key)
    return plot


def hyperparameters(sweep: SweepRecord) -> Plot:
    """The score against each hyperparameter that varied."""
    names = leaderboard.varied(sweep) or list(sweep.summary["space"]) or ["trial"]
    title = "Score against each hyperparameter"
    title += f", {MOST_PANELS} of {len(names)}" * (len(names) > MOST_PANELS)
    names, monitor = names[:MOST_PANELS], shorten(sweep.summary["monitor"], 20)
    with drawing(title, simulated(sweep.best.summary)) as plot:
        panels = plot.panels([(shorten(name, 22), monitor) for name in names])
        for name, axes in zip(names, panels, strict=True):
            key = _trials(axes, sweep, _positions(axes, sweep, name))
        plot.key(key, columns=4)
    return plot


def _positions(axes: Axes, sweep: SweepRecord, name: str) -> "pd.Series[float]":
    """Where each trial goes along the axis, which is set up for numbers or for choices."""
    values = sweep.trials[name]
    if leaderboard.is_numeric(values):
        _scale(axes, "x", sweep, name)
        return values.astype(float)
    codes, choices = pd.factorize(values.map(setting, na_action="ignore"), sort=True)
    labels = [shorten(choice, max(4, 30 // len(choices))) for choice in choices]
    axes.set_xticks(range(len(choices)), labels, size=8)
    axes.set_xlim(-0.5, len(choices) - 0.5)
    return pd.Series(np.where(codes < 0, np.nan, codes), values.index)


def _scale(axes: Axes, side: Literal["x", "y"], sweep: SweepRecord, name: str) -> None:
    """Logarithmic where the search was, or where the values span more than a factor of thirty."""
    least, most = sweep.trials[name].min(), sweep.trials[name].max()
    if least > 0 and (sweep.summary["space"].get(name, {}).get("log") or most > 30 * least):
        axes.set(**{f"{side}scale": "log"})
        axis = getattr(axes, f"{side}axis")
        steps = (1,) if most > 30 * least else (1, 2, 5)
        axis.set_major_locator(LogLocator(subs=steps, numticks=5))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter("{x:g}")
    elif (sweep.trials[name].dropna() % 1 == 0).all():
        axes.locator_params(side, integer=True)


def _trials(axes: Axes, sweep: SweepRecord, positions: "pd.Series[float]") -> list[tuple[Artist, str]]:
    """Draw every trial's score, and return the legend's entries."""
    full, short = leaderboard.contenders(sweep), leaderboard.cut_short(sweep)
    winner = full[full["trial"] == sweep.summary["winner"]]
    groups = {"trial": (full, FULL), "cut short": (short, SHORT), "winner": (winner, WINNER)}
    key: list[tuple[Artist, str]] = [
        (axes.plot(positions[rows.index], rows["score"], **style)[0], label)
        for label, (rows, style) in groups.items()
        if len(rows)
    ]
    low, high = leaderboard.telling_range(sweep)
    margin = 0.06 * (high - low or abs(high) or 1)
    axes.set_ylim(low - margin, high + margin)
    scores = pd.concat([full["score"], short["score"]]).dropna()
    if len(beyond := scores[~scores.between(low, high)]):
        edge, marker = (high, "^") if sweep.summary["mode"] == "min" else (low, "v")
        (arrows,) = axes.plot(positions[beyond.index], [edge] * len(beyond), marker, color=GREY, markersize=4)
        key.append((arrows, "off the scale"))
    return key


def width_against_rate(sweep: SweepRecord) -> Plot | None:
    """Trials by width and learning rate, shaded by score; None if the sweep did not vary both."""
    if not (found := leaderboard.widths_and_rate(sweep)):
        return None
    widths, rate = found
    full, short = leaderboard.contenders(sweep), leaderboard.cut_short(sweep)
    winner, (low, high) = full[full["trial"] == sweep.summary["winner"]], leaderboard.telling_range(sweep)
    # The best trials are the darkest, and are drawn last.
    full, colours = full[::-1], "viridis" if sweep.summary["mode"] == "min" else "viridis_r"
    with drawing("Width against learning rate", simulated(sweep.best.summary)) as plot:
        labels = [(shorten(width, 22), shorten(rate, 20)) for width in widths[:MOST_PANELS]]
        for width, axes in zip(widths, plot.panels(labels), strict=False):
            _scale(axes, "x", sweep, width)
            _scale(axes, "y", sweep, rate)
            (crosses,) = axes.plot(short[width], short[rate], **SHORT)
            dots = axes.scatter(full[width], full[rate], 36, full["score"], cmap=colours, vmin=low, vmax=high)
            (star,) = axes.plot(winner[width], winner[rate], **WINNER)
        shades = [
            (Line2D([], [], marker="o", linestyle="", color=tuple(dots.to_rgba(score))), number(score))
            for score in np.unique(np.linspace(low, high, 3))
        ]
        shades[0] = shades[0][0], f"{shorten(sweep.summary['monitor'], 16)} {shades[0][1]}"
        key = [*shades, (star, "winner")]
        plot.key([*key, (crosses, "cut short")] if len(short) else key, columns=5)
    return plot
