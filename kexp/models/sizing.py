"""How large a network a table gets, and how long it trains."""

import math

MEMBERS = 4
EMBEDDING = 4
WIDTH, DEPTH = 96, 3
# Rows that one model sees over all its epochs, at most, on a narrow table.
MOST_VISITS = 3_000_000


def plan(rows: int, inputs: int | tuple[int, ...], outputs: int) -> tuple[int, int]:
    """The epochs and the batch size for a table."""
    batch_size = 64 if rows < 1500 else 128 if rows < 6000 else 256 if rows < 200_000 else 512
    cost = 1 + (flat_width(inputs) + outputs) / 200
    return max(min(40 if rows > 3000 else 80, round(MOST_VISITS / cost / rows)), 2), batch_size


def flat_width(inputs: int | tuple[int, ...]) -> int:
    return inputs if isinstance(inputs, int) else math.prod(inputs)


def bins_for(numbers: int) -> int:
    """Fewer for each number as the table gets wider."""
    return min(max(2048 // max(numbers, 1), 4), 64)
