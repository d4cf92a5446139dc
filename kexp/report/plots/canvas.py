"""The style that all plots share, and their way to PNG."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from kexp.report.plots.fonts import FAMILY, families_for

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = BLUE, ORANGE, *_ = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
INK, GREY, FAINT = "#222222", "#777777", "#C4C4C4"
WIDTH, DPI = 5.8, 140
STYLE: dict[Any, Any] = {
    "font.family": FAMILY,
    "font.size": 10,
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.facecolor": "white",
    "axes.facecolor": "white",
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 6),
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.fontsize": 9,
    "legend.columnspacing": 1.2,
    "legend.frameon": False,
}


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        # A character that no installed font has is drawn as a box; matplotlib would warn of each one.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


class Plot(Figure):
    """A figure that keeps its style wherever it is drawn, and shows in a notebook without pyplot."""

    def draw(self, renderer: RendererBase) -> None:
        with _styled():
            super().draw(renderer)

    def png(self) -> bytes:
        file = io.BytesIO()
        canvas: Any = self.canvas if isinstance(self.canvas, FigureCanvasAgg) else FigureCanvasAgg(self)
        canvas.print_png(file, pil_kwargs={"compress_level": 1})
        return file.getvalue()

    _repr_png_ = png

    def panel(self, x: str, y: str, position: tuple[int, int, int] = (1, 1, 1)) -> Axes:
        axes = self.add_subplot(*position, xlabel=x, ylabel=y)
        axes.locator_params(nbins=5 if position[1] == 1 else 3)
        return axes

    def panels(self, labels: Sequence[tuple[str, str]]) -> list[Axes]:
        """A panel for each pair of axis labels, two abreast."""
        rows, columns = math.ceil(len(labels) / 2), min(len(labels), 2)
        if columns > 1:
            self.set_figheight(2.4 * rows - 0.6)
            self.subplots_adjust(wspace=0.5, hspace=0.36)
        return [self.panel(x, y, (rows, columns, place)) for place, (x, y) in enumerate(labels, start=1)]

    def key(self, entries: Sequence[tuple[Artist, str]], columns: int = 3) -> None:
        """A legend between the title and the panels, where it hides no data."""
        handles, labels = zip(*entries, strict=True)
        legend = self.legend(handles, labels, ncols=columns, loc="upper left", borderaxespad=0)
        if columns > 1 and _extent([legend], "width") > WIDTH - 0.1:
            legend.remove()
            self.key(entries, columns - 1)


@contextmanager
def drawing(title: str, footnote: str, height: float = 2.6) -> Iterator[Plot]:
    """A plot to draw in. `height` is the panels' own, in inches; the figure grows around their labels."""
    with _styled():
        plot = Plot(figsize=(WIDTH, height), dpi=DPI)
        FigureCanvasAgg(plot)
        yield plot
        _frame(plot, title, footnote)


def whole_numbers(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def _frame(plot: Plot, title: str, footnote: str) -> None:
    """Add the title and size the margins. Matplotlib's layout engines would draw everything twice."""
    inches = plot.dpi_scale_trans
    heading = plot.text(0, 0, title, transform=inches, size=11, weight="bold", va="top")
    if footnote:
        plot.text(WIDTH - 0.1, 0.07, footnote, transform=inches, size=9, color=ORANGE, ha="right")
    for text in plot.findobj(Text):
        if not text.get_text().isascii():
            text.set_fontfamily(families_for(text.get_text()))
    down = [label for axes in plot.axes[::2] for label in axes.get_yticklabels()]
    left = 0.48 + _extent(down, "width")
    bottom = 0.44 + _extent(plot.axes[-1].get_xticklabels(), "height") + 0.18 * bool(footnote)
    panels_end = bottom + plot.get_figheight()
    height = panels_end + _extent(plot.legends, "height") + 0.5
    plot.set_figheight(height)
    plot.subplots_adjust(left / WIDTH, bottom / height, 1 - 0.3 / WIDTH, panels_end / height)
    heading.set_position((0.12, height - 0.12))
    for legend in plot.legends:
        legend.set_bbox_to_anchor((0.08, height - 0.34), inches)


def _extent(artists: Sequence[Artist], side: str) -> float:
    return float(max((getattr(artist.get_window_extent(), side) for artist in artists), default=0) / DPI)
