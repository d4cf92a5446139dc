"""The plots and the self-contained page of a run or sweep, and their short forms for notebooks."""

import base64
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from kexp.io.atomic import replacing
from kexp.io.folders import BEST
from kexp.report import plots, sweeps, tables, text, wording
from kexp.report.plots.canvas import Plot
from kexp.report.progress import Display
from kexp.results import diagnostics, verdict
from kexp.results.record import Record
from kexp.results.sweep_record import SweepRecord

PAGE = "report.html"


def write_report(record: Record, folder: Path) -> None:
    images = _images(_run_plots(record))
    _write(folder, images, _render("run.html", images, record=record))


def write_sweep_report(sweep: SweepRecord, folder: Path) -> None:
    """The sweep's own plots, and a page that goes on to its winner, whose plots are already in its folder."""
    images = _images(_sweep_plots(sweep))
    with_winner = images | {file.stem: file.read_bytes() for file in (folder / BEST).glob("*.png")}
    _write(folder, images, _render("sweep.html", with_winner, sweep=sweep, record=sweep.best))


@contextmanager
def if_possible() -> Iterator[None]:
    """Plots can be drawn again and training cannot, so whatever stops them must not stop results being saved."""
    try:
        yield
    except Exception as error:
        cause = str(error) or type(error).__name__
        Display().warn(f"The plots and the page were not written; `kexp report` draws them later.\nCause: {cause}")


def run_html(record: Record) -> str:
    """The verdict, the scores and the main plots, as a fragment of HTML."""
    main = {"curve": plots.curve(record), "errors": plots.errors(record)}
    return _render("run_fragment.html", _images(main), record=record)


def sweep_html(sweep: SweepRecord) -> str:
    """The outcome, the leaderboard and the plots of a sweep, as a fragment of HTML."""
    return _render("sweep_fragment.html", _images(_sweep_plots(sweep)), sweep=sweep, record=sweep.best)


def _run_plots(record: Record) -> dict[str, Plot]:
    figures = {
        "curve": plots.curve(record),
        "curve_truncated": plots.curve(record, record.summary["settings"]["skip"]),
        "training": plots.training(record),
    }
    if len(record.importance):
        figures["importance"] = plots.importance(record)
    if record.target.kind == "regression":
        return figures | {"predicted": plots.errors(record), "residuals": plots.residuals(record)}
    figures |= {"confusion": plots.errors(record), "calibration": plots.calibration(record)}
    figures["roc"], figures["precision_recall"] = plots.ranking(record)
    return figures


def _sweep_plots(sweep: SweepRecord) -> dict[str, Plot | None]:
    return {
        "progress": plots.progress(sweep),
        "hyperparameters": plots.hyperparameters(sweep),
        "width_vs_learning_rate": plots.width_against_rate(sweep),
    }


def _images(figures: Mapping[str, Plot | None]) -> dict[str, bytes]:
    return {name: figure.png() for name, figure in figures.items() if figure}


def _write(folder: Path, images: Mapping[str, bytes], page: str) -> None:
    """All or none, so that a disk which they would fill keeps its room for the summary."""
    files = {f"{name}.png": image for name, image in images.items()}
    with ExitStack() as drafts:
        for name, content in (files | {PAGE: page.encode(errors="replace")}).items():
            file = drafts.enter_context(replacing(folder / name))
            file.write(content)
            file.flush()


def _render(template: str, images: Mapping[str, bytes], **subjects: Any) -> str:
    encoded = {name: base64.b64encode(image).decode() for name, image in images.items()}
    return _templates().get_template(template).render(images=encoded, **subjects)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("kexp.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        diagnostics=diagnostics, sweeps=sweeps, tables=tables, text=text, verdict=verdict, wording=wording
    )
    return templates
