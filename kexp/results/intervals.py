"""Conformal prediction intervals from a run's out-of-fold residuals."""

import math

import numpy as np

from kexp.errors import InputError
from kexp.results.curves import Floats
from kexp.results.predictions import columns_for
from kexp.results.record import Record


def half_widths(record: Record, level: float) -> Floats:
    """For each target, the distance from a prediction within which this share of new rows should fall."""
    target, oof = record.target, record.oof
    if target.kind != "regression":
        raise InputError(
            f"--interval needs a regression, but this run is {target.kind}. "
            "Leave it out: the p_ columns hold the probabilities."
        )
    if not 0 < level < 1:
        raise InputError(f"--interval is {level:g}; expected a share between 0 and 1, like 0.9.")
    # Repeats predict the same rows again: they steady the quantile, but add no rows to its correction.
    rows = oof["row"].nunique()
    rank = _round_up((rows + 1) * level)
    if rank > rows:
        raise InputError(
            f"--interval {level} needs at least {_round_up(level / (1 - level)):,} validated rows, "
            f"but this run has {rows:,}. Ask for a lower level."
        )
    truth, predicted = (oof[columns_for(part, target)].to_numpy(float) for part in ("truth", "prediction"))
    misses = np.sort(np.abs(truth - predicted), axis=0)
    return np.asarray(misses[_round_up(rank * len(misses) / rows) - 1])


def _round_up(value: float) -> int:
    """The ceiling, except that a rounding error such as that of 100 × 0.07 adds nothing."""
    return max(1, math.ceil(round(value, 9)))
