"""A table of finished text, which both the terminal and the page can show."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from kexp.report.text import printable

SCREEN = 80
GAP = "  "
NARROWEST_WRAP = 16


@dataclass(frozen=True)
class Sheet:
    """`words` are the columns that align left, and `strong` the rows in bold."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: Collection[int] = (0,)
    strong: Collection[int] = ()

    @cached_property
    def lines(self) -> list[list[str]]:
        return [[printable(cell) for cell in row] for row in (self.header, *self.rows)]

    @cached_property
    def widths(self) -> list[int]:
        return [max(map(cell_len, column)) for column in zip(*self.lines, strict=True)]

    @property
    def width(self) -> int:
        return sum(self.widths) + len(GAP) * (len(self.widths) - 1)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # Not a rich Table: that cuts numbers short to fit, and takes a second over a thousand rows.
        indent = self.width - self.widths[-1]
        room = options.max_width - indent
        wraps = len(self.widths) - 1 in self.words and room >= NARROWEST_WRAP
        for row, cells in enumerate(self.lines, start=-1):
            if wraps and cell_len(cells[-1]) > room:
                parts = [part.plain.rstrip() for part in Text(cells[-1]).wrap(console, room)]
                cells = [*cells[:-1], ("\n" + " " * indent).join(parts)]
            text = GAP.join(self._padded(cell, column) for column, cell in enumerate(cells)).rstrip()
            yield Text(text, style="dim" if row < 0 else "bold" if row in self.strong else "")

    def _padded(self, cell: str, column: int) -> str:
        padding = " " * (self.widths[column] - cell_len(cell))
        return cell + padding if column in self.words else padding + cell


def line(text: str, style: str = "") -> Text:
    """A sentence for the terminal, in which nothing is markup."""
    return Text(printable(text), style=style)
