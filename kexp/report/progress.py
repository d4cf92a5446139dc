"""What is shown while work goes on: notes, warnings and a progress bar, all on standard error."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from kexp.report.text import printable, setting


class Display:
    """Remembers the notes and warnings that it shows. The bar appears only in a terminal or notebook."""

    def __init__(self, verbose: bool = False, quiet: bool = False) -> None:
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._verbose = verbose
        self._console = Console(stderr=True, soft_wrap=True, quiet=quiet)
        self._bar: Progress | None = None
        self._epochs_run: Counter[str] = Counter()
        self._epochs, self._monitor = 0, ""

    def note(self, text: str) -> None:
        self.notes.append(text)
        self.say(text, "note: ", "dim")

    def warn(self, text: str) -> None:
        self.warnings.append(text)
        self.say(text, "warning: ", "yellow")

    def say(self, text: str, label: str = "", style: str = "") -> None:
        """Show a message without remembering it. Its further lines are indented under the first."""
        lines = ("\n" + " " * len(label)).join(map(printable, text.splitlines()))
        self._console.print(Text.assemble((label, style), lines))

    @contextmanager
    def bar(self, total: float) -> Iterator[None]:
        columns = (
            BarColumn(24),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
        )
        live = self._console.is_terminal or self._console.is_jupyter
        bar = Progress(*columns, console=self._console, transient=True, disable=not live, refresh_per_second=5)
        bar.add_task("", total=total)
        with bar:
            self._bar = bar
            try:
                yield
            finally:
                self._bar = None

    def show(self, done: float, text: str) -> None:
        if self._bar and not self._bar.disable:
            self._bar.update(self._bar.task_ids[0], completed=done, description=printable(text))

    @contextmanager
    def training(self, folds: int, epochs: int, monitor: str) -> Iterator[None]:
        self._epochs_run, self._epochs, self._monitor = Counter(), epochs, monitor
        with self.bar(folds * epochs):
            yield

    def epoch(self, name: str, history: Mapping[str, Sequence[float]]) -> None:
        epoch = self._epochs_run[name] = len(history["loss"])
        if self._verbose:
            values = "  ".join(f"{column} {curve[-1]:.4g}" for column, curve in history.items())
            self.say(f"{name}  epoch {epoch}/{self._epochs}  {values}")
        monitored = f"  {self._monitor} {history[self._monitor][-1]:.4g}" if self._monitor in history else ""
        self.show(self._epochs_run.total(), f"{name}  epoch {epoch}{monitored}")

    def trial(self, number: int, status: str, score: float, values: Mapping[str, Any], reason: str | None) -> None:
        if self._verbose:
            used = "  ".join(f"{name}={setting(value)}" for name, value in values.items())
            self.say(f"trial {number}  {status}  {score:.4g}  {used}" + (f"  ({reason})" if reason else ""))

    def fold_done(self, name: str) -> None:
        self._epochs_run[name] = self._epochs
