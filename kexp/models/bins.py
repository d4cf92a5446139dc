"""Cutting a column of numbers into bins, and what its rows say about them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

Array = NDArray[Any]

MOST_SAMPLED_ROWS = 50_000
# With fewer bins than this, a curve that bends is already free enough to spike.
FEWEST_SPIKY_BINS = 32


def sampled(rows: int) -> Array:
    """The rows that statistics are taken from: all of a small table, and always the same of a large one."""
    return np.random.default_rng(0).choice(rows, min(rows, MOST_SAMPLED_ROWS), replace=False)


@dataclass(frozen=True)
class Bins:
    """`scores` are the edges' normal scores, and `positions` the rows' places among the edges, from 0."""

    edges: Array
    scores: Array
    positions: Array

    @classmethod
    def of(cls, column: Array, most: int) -> "Bins":
        """A value weighs the root of its count, so that a common one, such as zero, leaves bins for the rest."""
        values, counts = np.unique(column.astype("float64"), return_counts=True)
        scores = ndtri((counts.cumsum() - counts / 2) / len(column))
        if len(values) > most + 1:
            weight = np.sqrt(counts).cumsum()
            kept = np.unique(np.searchsorted(weight, np.linspace(weight[0], weight[-1], most + 1)))
            values, scores = values[kept], scores[kept]
        return cls(values, scores, np.interp(column, values, np.arange(len(values))))

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def widths(self) -> Array:
        return np.diff(self.edges)

    @property
    def steepness(self) -> Array:
        """How fast each bin fills, kept within what float32 can hold."""
        return np.asarray(1 / self.widths.clip(1e-30))

    @property
    def mean_fill(self) -> Array:
        """A row fills the bins below it, and a share of its own."""
        share, own = np.modf(self.positions)
        counts, shares = (np.bincount(own.astype(int), each, len(self.edges)) for each in (None, share))
        return np.asarray(1 - (counts.cumsum() - shares) / len(own))[:-1]

    def spikiness(self, outcomes: Array) -> float:
        """From 0 to 1: how surely the mean outcome at single edges stands out from both neighbours'.

        `outcomes` are standardised columns. Slopes and steps score nothing, and nor does noise.
        """
        if len(self) <= FEWEST_SPIKY_BINS:
            return 0.0
        nearest = np.rint(self.positions).astype(int)
        counts = np.bincount(nearest)
        means = np.stack([np.bincount(nearest, outcome) / counts for outcome in outcomes.T])
        below, own, above = means[:, :-2], means[:, 1:-1], means[:, 2:]
        excess = own - own.clip(np.minimum(below, above), np.maximum(below, above))
        noise = 1 / counts[1:-1] + (1 / counts[:-2] + 1 / counts[2:]) / 4
        found, by_chance = np.mean(excess**2 / noise), 1 + 3 / np.sqrt(len(noise))
        return float(1 - by_chance / max(found, by_chance))
