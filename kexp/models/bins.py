"""Cutting a column of numbers into bins."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

Array = NDArray[Any]


def cut(column: Array, bins: int) -> tuple[Array, Array]:
    """The edges of at most `bins` bins, and the normal score of each edge's mid-rank.

    A value weighs the root of its count, so that a common one, such as zero, does not swallow most bins.
    """
    values, counts = np.unique(column, return_counts=True)
    scores = ndtri((counts.cumsum() - counts / 2) / len(column))
    if len(values) <= bins + 1:
        return values, scores
    weight = np.sqrt(counts).cumsum()
    kept = np.unique(np.searchsorted(weight, np.linspace(weight[0], weight[-1], bins + 1)))
    return values[kept], scores[kept]
