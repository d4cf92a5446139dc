"""The corrected resampled t-test (Nadeau and Bengio, 2003), for two models scored on the same folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit  # Student's t, without the second that scipy.stats takes to import

FALSE_ALARMS = 0.05


@dataclass(frozen=True)
class Difference:
    """A mean difference with its interval and p-value. The last three are NaN when there is no test."""

    mean: float
    lower: float = np.nan
    upper: float = np.nan
    p: float = np.nan

    @property
    def beyond_noise(self) -> bool:
        return self.p < FALSE_ALARMS


def overlap(folds: Sequence[Mapping[str, Any]]) -> float:
    """Validation rows for each training row, which sets how strongly the folds' scores are correlated."""
    return float(sum(fold["n_val"] for fold in folds) / sum(fold["n_train"] for fold in folds))


def paired_difference(differences: ArrayLike, overlap: float, pairs: int = 1) -> Difference:
    """Test one difference for each fold, as one of `pairs` tests that share the 5% (Bonferroni)."""
    values = np.asarray(differences, dtype=np.float64)
    mean, count = float(values.mean()), len(values)
    if count < 2 or not np.isfinite(mean):
        return Difference(mean)
    # Folds share training rows, so more of them never drive the error to zero.
    error = float(np.sqrt((1 / count + overlap) * values.var(ddof=1)))
    if error == 0:
        return Difference(mean, mean, mean, float(mean == 0))
    margin = -error * float(stdtrit(count - 1, FALSE_ALARMS / pairs / 2))
    p = 2 * float(stdtr(count - 1, -abs(mean) / error))
    return Difference(mean, mean - margin, mean + margin, min(1.0, p * pairs))
