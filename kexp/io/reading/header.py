"""Tells the titles, the header and the first data row apart, by how their cells differ from those below."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from kexp.errors import InputError
from kexp.io.reading.dates import DATE
from kexp.io.reading.grid import Row
from kexp.io.reading.labels import GAPS
from kexp.io.reading.names import named_like_id
from kexp.io.reading.numbers import NUMBER
from kexp.io.table import folded

_MOST_HEADER_ROWS = 5


@dataclass(frozen=True)
class Layout:
    names: list[str]  # one for each field of a data row; blank where the file gives none
    header: list[Row]
    titles: list[Row]
    first_line: int
    unused: Collection[int] = ()


@functools.lru_cache(maxsize=100_000)
def shape_of(cell: str) -> str:
    cell = cell.strip()
    if cell in GAPS:
        return "gap"
    if len(cell) > 60:
        return "word"
    if re.match(DATE, cell) and not re.fullmatch(r"\d+[., ]\d+\.?", cell):
        return "date"
    return "number" if re.match(NUMBER, cell) else "word"


def _filled(row: Row) -> list[int]:
    return [place for place, cell in enumerate(row.cells) if cell.strip()]


@dataclass(frozen=True)
class _Body:
    """What data rows look like, judging by the lower half of the first rows."""

    rows: list[Row]
    width: int
    used: set[int]
    shapes: dict[int, str]  # of the columns that hold numbers or dates

    @classmethod
    def of(cls, head: list[Row]) -> "_Body":
        head = [row for row in head if len(_filled(row)) > 1] or head
        lower = head[len(head) // 2 :]
        lengths = Counter(len(row.cells) for row in lower)
        width = max(lengths, key=lambda length: (lengths[length], length == len(head[0].cells)))
        rows = [row for row in lower if len(row.cells) == width]
        shapes = {}
        for place in range(width):
            counts = Counter(shape_of(row.cells[place]) for row in rows)
            del counts["gap"]
            for shape in ("number", "date"):
                if 2 * counts[shape] > counts.total():
                    shapes[place] = shape
        used = {place for row in rows for place in _filled(row)}
        return cls([row for row in head if len(row.cells) == width], width, used, shapes)

    def spans(self, row: Row) -> bool:
        """Whether the row fills most columns, as a title does not."""
        return 2 * len(self.used.intersection(_filled(row))) > len(self.used)

    def tally(self, row: Row) -> tuple[int, int]:
        """How many of the row's cells in number and date columns hold such a value, and how many a name."""
        found = [(shape_of(cell), self.shapes.get(place)) for place, cell in enumerate(row.cells)]
        alike = [shape == usual for shape, usual in found if usual and shape != "gap"]
        return sum(alike), len(alike) - sum(alike)

    def recurring(self, row: Row) -> int:
        """How many of the row's words come again further down their column."""
        below = [other.cells for other in self.rows if other.line > row.line and other.cells != row.cells]
        words = [place for place in _filled(row) if place < self.width and place not in self.shapes]
        return sum(any(cells[place] == row.cells[place] for cells in below) for place in words)


def find_layout(head: list[Row], header: bool | None, wanted: Collection[str], source: str) -> Layout:
    """`head` has no empty rows. `header` is the user's word on whether there is one."""
    body = _Body.of(head)
    keys = {folded(name) for name in wanted}
    start = _first_wide_row(head, body, keys)
    if header is None:
        header = _holds(head[start].cells, keys) or _is_header(head[start], body, source)
    if not header:
        titles = list(itertools.takewhile(_is_title, head[:start]))
        trailing = range(max(body.used) + 1, body.width) if len(body.rows) > 1 else ()
        return Layout([""] * body.width, [], titles, head[len(titles)].line, trailing)

    end = start + 1
    while end < min(len(head), start + _MOST_HEADER_ROWS) and _continues_header(head[end], head[end - 1], body):
        end += 1
    if start and not _complete(head[start].cells, body) and _groups_columns(head[start - 1], head[start]):
        start -= 1
    rows = head[start:end]
    names = _fit_to_body(_names_of(rows, body, keys, source), body, rows[-1])
    return Layout(names, rows, head[:start], rows[-1].line + 1)


def _holds(cells: Sequence[str], keys: set[str]) -> bool:
    return bool(keys) and keys.issubset(map(folded, cells))


def _is_title(row: Row) -> bool:
    filled = _filled(row)
    lone_words = len(filled) == 1 and shape_of(row.cells[filled[0]]) == "word"
    return lone_words or row.cells[0].startswith("#")


def _first_wide_row(head: list[Row], body: _Body, keys: set[str]) -> int:
    """Where the header starts, or the data if there is none."""
    wide = (place for place, row in enumerate(head) if len(row.cells) == body.width and body.spans(row))
    start = next(wide, 0)
    for place, row in enumerate(head[:start]):
        if _holds(row.cells, keys) and len(_filled(row)) > 1:
            return place
    values, names = body.tally(head[start])
    above = head[start - 1]
    # A header need not be as long as the rows: they may end with a separator, or start with a row name.
    if start and values >= names and body.spans(above) and not _is_title(above):
        values, names = body.tally(above)
        if names > values or (not body.shapes and len(above.cells) != body.width):
            return start - 1
    return start


def _is_header(row: Row, body: _Body, source: str) -> bool:
    values, names = body.tally(row)
    if not values and not names:
        return not body.shapes and 2 * body.recurring(row) < len(_filled(row))
    if _counts_up(row) and not any(_counts_up(other) for other in body.rows if other.line > row.line):
        return True
    if names and (names < values or body.recurring(row) > names):
        raise InputError(
            f"line {row.line:,} of {source} may be the header or a data row: it has "
            f"{names:,} words and {values:,} values above numbers or dates. Pass --header or --no-header."
        )
    return names > 0


def _counts_up(row: Row) -> bool:
    """Whether the row's numbers are names, like 0, 1, 2 or 2019, 2020 or 400, 402, 404, 406, 408."""
    cells = [cell.strip() for cell in row.cells if shape_of(cell) == "number"]
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    steps = {after - before for before, after in itertools.pairwise(numbers)}
    if len(steps) > 1 or min(steps) < 1:
        return False
    from_zero = len(numbers) >= 3 and numbers[:2] == [0, 1]
    return from_zero or len(numbers) >= 5 or 1900 <= numbers[0] < numbers[-1] <= 2100


def _continues_header(row: Row, above: Row, body: _Body) -> bool:
    """Whether the row holds more names or units, and is not a data row with a stray word."""
    values, names = body.tally(row)
    if values or body.recurring(row) or len(row.cells) != len(above.cells):
        return False
    cells = {place: row.cells[place].strip() for place in _filled(row)}
    # Units stand over some of the numbers only, and a dash stands for none.
    if len(body.used) > 2 and cells.keys() < body.used and cells.keys() <= body.shapes.keys():
        return names > 0 or set(cells.values()) == {"-"}
    bracketed = any(cell.startswith(("(", "[")) for cell in cells.values())
    return names > 1 or (names > 0 and (bracketed or not _complete(above.cells, body)))


def _groups_columns(row: Row, below: Row) -> bool:
    return row.line + 1 == below.line and len(row.cells) == len(below.cells) and _filled(row) != [0]


def _complete(names: Sequence[str], body: _Body) -> bool:
    """Whether every column with data has a name of its own. An index in front needs none."""
    needed = [name.strip() for place, name in enumerate(names) if place in body.used]
    return all(needed[1:]) and len(set(needed)) == len(needed)


def _names_of(rows: list[Row], body: _Body, keys: set[str], source: str) -> list[str]:
    """One row that names every column, or else as few as do so when joined."""
    if len(rows) == 1:
        return _joined(rows)
    options = [_joined([row]) for row in rows] + [_joined(rows[-count:]) for count in range(2, len(rows) + 1)]
    complete = [names for names in options if _complete(names, body)]
    if not complete:
        raise InputError(
            f"lines {rows[0].line:,} to {rows[-1].line:,} of {source} are a header of several rows that "
            f"do not join into distinct names. Pass --skip-rows {rows[-1].line - 1} to use the last alone."
        )
    return max(complete, key=lambda names: (_holds(names, keys), bool(names[min(body.used)])))


def _joined(rows: list[Row]) -> list[str]:
    *upper, last = ([" ".join(cell.split("\n")).strip(" \t\u00a0\ufeff") for cell in row.cells] for row in rows)
    # A merged cell leaves blanks to its right.
    for cells in upper:
        for place in range(1, len(cells)):
            cells[place] = cells[place] or cells[place - 1]
    return [" ".join(dict.fromkeys(filter(None, parts))) for parts in zip(*upper, last, strict=True)]


def _fit_to_body(names: list[str], body: _Body, header: Row) -> list[str]:
    """Make up for a header that is shorter or longer than the rows, where the reason is plain."""
    below = [row.cells[0].strip() for row in body.rows if row.line > header.line]
    if not below:
        return names
    if len(names) > max(body.used) and not any(names[body.width :]):
        return (names + [""] * body.width)[: body.width]
    counter = [str(number) for number in range(1, len(below) + 1)]
    row_names = below == counter and not named_like_id(names[0])
    if len(names) == body.width - 1 and len(below) > 2 and row_names:
        return ["", *names]  # R writes no name above its row names
    return names
