"""The `kexp` command: flags in, calls out. Each command imports what it needs, so that none waits for another's."""

import atexit
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from kexp.errors import ClusterLost, InputError, TrainingError, within_memory
from kexp.flags import with_flags
from kexp.io import atomic, folders
from kexp.settings import COMMON, Place, Reading, Search, Settings
from kexp.startup import cores, without_collections

if TYPE_CHECKING:
    from kexp.report.progress import Display

app = typer.Typer(
    help="Cross-validate and tune Keras models on tables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Source = Annotated[Path, Argument(help="An experiment file, or a table with --target.")]
Data = Annotated[Path | None, Option(help="A table in place of the experiment's.", rich_help_panel=COMMON)]
Out = Annotated[Path | None, Option(help="The folder to write (default: a new one in runs/).", rich_help_panel=COMMON)]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run folder, such as runs/abalone/latest.")]
TableFile = Annotated[Path, Argument(metavar="TABLE", help="A CSV, TSV, Excel or Parquet file.")]


@app.command()
@with_flags(Settings, Place)
def run(
    source: Source,
    data: Data = None,
    out: Out = None,
    verbose: Annotated[bool, Option("--verbose", help="Print each epoch.")] = False,
    show_weights: Annotated[bool, Option("--show-weights", help="Print the learned parameters.")] = False,
    **settings: Any,
) -> None:
    """Cross-validate, train the final model, and score it once on the test rows."""
    with without_collections():
        from kexp.experiment import task_from
        from kexp.report import terminal

    task = task_from(source, data, **_invocation(), **settings)
    with _destination(out, Path("runs", task.title)) as folder:
        result = task.cross_validate(folder, verbose=verbose)
    _show(terminal.run_summary(result))
    if show_weights:
        _show(terminal.weights_table(result.weights))
    print(f"Saved in {folder}")


@app.command()
@with_flags(Search, Settings, Place)
def tune(
    source: Source,
    data: Data = None,
    out: Out = None,
    verbose: Annotated[bool, Option("--verbose", help="Print each trial.")] = False,
    **settings: Any,
) -> None:
    """Search the builder's hyperparameters. The same --out resumes or extends a sweep."""
    with without_collections():
        from kexp.experiment import task_from
        from kexp.report import terminal

    search = {name: settings.pop(name) for name in vars(Search()) if name in settings}
    with _head_start(settings.get("cluster"), settings.get("jobs")) as started:
        task = task_from(source, data, **_invocation(), **settings | started)
        with _destination(out, Path("runs", f"{task.title}-sweep")) as folder:
            sweep = task.tune(out=folder, verbose=verbose, **search)
    _show(terminal.sweep_summary(sweep))
    print(f"Saved in {folder}")


@app.command()
@with_flags(Reading)
def predict(
    run: RunFolder,
    table: TableFile,
    out: Annotated[Path | None, Option("--out", "-o", help="A CSV or Parquet file (default: print).")] = None,
    keep: Annotated[list[str] | None, Option(metavar="COL", help="Carry a column through.")] = None,
    interval: Annotated[float | None, Option(help="Add lower and upper at this coverage, like 0.9.")] = None,
    modules: Annotated[list[Path] | None, Option("--import", help="A file that defines custom layers.")] = None,
    **reading: Any,
) -> None:
    """Predict for each row of a table."""
    from kexp.io.writing import print_table, write_table
    from kexp.run import load

    if out and out.exists() and table.exists() and out.samefile(table):
        raise InputError(f"-o names the table itself, {table}, which would be lost. Choose another file.")
    if out and out.name in folders.TABLES and any((out.parent / mark).exists() for mark in folders.MARKS):
        raise InputError(f"-o names {out}, which is part of a run or sweep and would be lost. Choose another file.")
    loaded = load(run)
    for module in modules or ():
        from kexp.experiment import import_file

        import_file(module)
    blocks = loaded.predict_in_blocks(table, interval=interval, keep=keep or (), **reading)
    if out:
        print(f"Wrote {write_table(blocks, out):,} rows to {out}")
    else:
        print_table(blocks)


@app.command()
@with_flags(Reading)
def inspect(
    table: TableFile, as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False, **reading: Any
) -> None:
    """Show how each column of a table is read, and why."""
    from kexp.io.reading import describe, read_table
    from kexp.report.listings import columns_table

    description = describe(read_table(table, Reading(**reading)))
    if as_json:
        print(json.dumps(description, indent=1))
    else:
        _show(columns_table(description))


@app.command()
def compare(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Two or more run folders.")],
    plot: Annotated[Path, Option(help="The PNG file for their overlaid curves.")] = Path("runs", "comparison.png"),
) -> None:
    """Rank runs by their CV score, and say which differences are beyond noise."""
    from kexp import run
    from kexp.report import plots, terminal

    comparison = run.compare(*runs)
    _show(terminal.comparison_summary(comparison))
    with atomic.writing(plot):
        plot.parent.mkdir(parents=True, exist_ok=True)
    with atomic.replacing(plot) as file:
        file.write(plots.comparison(comparison).png())
    print(f"Curves in {plot}")


@app.command()
def report(run: RunFolder) -> None:
    """Redraw the plots and the page of a run or sweep."""
    from kexp.sweep import redraw

    print(redraw(run))


@app.command()
def ls(root: Annotated[Path, Argument(help="The folder to search.")] = Path("runs")) -> None:
    """List past runs and sweeps."""
    from kexp.report.listings import runs_table
    from kexp.results.listing import list_runs

    _show(runs_table(list_runs(root)))


@app.command()
@with_flags(Reading)
def new(
    name: Annotated[str, Argument(help="The experiment's name, or its .py file.")],
    data: Annotated[Path, Option(help="The table.")],
    target: Annotated[str, Option(metavar="COL", help="The column to predict.")],
    **reading: Any,
) -> None:
    """Write a short, working experiment file to edit."""
    from kexp.scaffold import write_experiment

    path = write_experiment(name, data, target, **reading)
    print(f"Wrote {path}. Next: {_typed('kexp', 'run', path)}")


def _invocation() -> dict[str, Any]:
    return {"command": _typed("kexp", *sys.argv[1:]), "begun": time.monotonic()}


def _typed(*words: object) -> str:
    """As this system's shell needs them quoted."""
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)([str(word) for word in words])


def _show(renderable: Any) -> None:
    from rich.console import Console

    Console(soft_wrap=True).print(renderable)


@contextmanager
def _head_start(address: str | None, jobs: int | None) -> Iterator[dict[str, Any]]:
    """Workers that import Keras while the experiment file does, and the settings that hand them to its task."""
    from kexp.workers.cluster import FEW_WORKERS, joined
    from kexp.workers.processes import started_processes

    if address is None:
        with started_processes(min(jobs or cores(), cores()), spare=True):
            yield {}
    elif address.startswith("tls://"):  # the file may be what names the certificates
        yield {}
    else:
        with joined(address, jobs or FEW_WORKERS, _display()) as cluster:
            yield {"cluster": cluster}


@contextmanager
def _destination(out: Path | None, parent: Path) -> Iterator[Path]:
    """`out`, or a new folder that `latest` leads to once it is whole."""
    folder = folders.follow_latest(out) if out else folders.new_folder(parent)
    try:
        yield folder
    except (KeyboardInterrupt, ClusterLost) as failure:
        if folder.exists():
            failure.add_note(f"To go on, repeat the command with {_typed('--out', folder)}")
        if isinstance(failure, KeyboardInterrupt):
            _fail(130, "interrupted", failure)
        raise
    if folder.resolve().parent == parent.resolve():
        try:
            folders.mark_latest(folder)
        except (InputError, OSError) as problem:  # the run itself is whole
            _display().warn(str(problem))


def _display() -> "Display":
    from kexp.report.progress import Display

    return Display()


def _fail(status: int, label: str, error: BaseException) -> None:
    _display().say("\n".join(filter(None, [str(error), *getattr(error, "__notes__", ())])) or " ", f"{label}: ", "red")
    raise SystemExit(status)


def invoke() -> None:
    try:
        with within_memory():
            app()
    except InputError as error:
        _fail(2, "error", error)
    except (TrainingError, OSError) as error:
        _fail(1, "error", error)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        invoke()
    except SystemExit as done:
        if "tensorflow" not in sys.modules or not isinstance(done.code, int):
            raise
        # All is written by now, and TensorFlow takes over a second to take itself apart.
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(done.code)
