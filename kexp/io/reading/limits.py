"""How large a table may be. New rows are streamed, so only their width is limited."""

from kexp.errors import InputError

ROWS = 10_000_000
COLUMNS = 10_000
CELLS = 200_000_000
BYTES = 4_000_000_000
LINE_CHARACTERS = 4_000_000
WORKBOOK_BYTES = 500_000_000
WORKBOOK_CELLS = 20_000_000


def check_limit(source: str, found: int, limit: int, what: str, advice: str = "Use a part of it.") -> None:
    if found > limit:
        raise InputError(f"{source} has {found:,} {what} or more; the limit is {limit:,}. {advice}")
