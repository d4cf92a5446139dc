"""How large a network a table gets, and how long it trains."""

import math

# By the number of rows that a table stays below.
BATCH_SIZES = {300: 32, 1500: 64, 6000: 128, 200_000: 256, math.inf: 512}
# Rows that one model sees over all its epochs, at most, on a narrow table.
MOST_VISITS = 3_000_000
# A row costs twice as much as a narrow one at this many inputs and outputs.
DOUBLING_WIDTH = 200
FEWEST_EPOCHS = 2
# A small table gets about this many steps, in as many epochs as that takes.
FEWEST_STEPS, USUAL_EPOCHS, MOST_EPOCHS = 400, 25, 100


def plan(rows: int, inputs: int | tuple[int, ...], outputs: int) -> tuple[int, int]:
    """The epochs and the batch size for a table."""
    batch_size = next(size for below, size in BATCH_SIZES.items() if rows < below)
    affordable = MOST_VISITS / (1 + (flat_width(inputs) + outputs) / DOUBLING_WIDTH) / rows
    wanted = min(max(FEWEST_STEPS * batch_size / rows, USUAL_EPOCHS), MOST_EPOCHS)
    return max(round(min(wanted, affordable)), FEWEST_EPOCHS), batch_size


def members_for(rows: int, inputs: int) -> int:
    """Four predict a little better than two, which is worth the time only on a small table."""
    return 4 if rows < 10_000 and inputs < DOUBLING_WIDTH else 2


def flat_width(inputs: int | tuple[int, ...]) -> int:
    return inputs if isinstance(inputs, int) else math.prod(inputs)


def share_of(total: int, columns: int, fewest: int, most: int) -> int:
    """What each column gets, so that a wide table costs little more than a narrow one."""
    return min(max(total // columns, fewest), most)
