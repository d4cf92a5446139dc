"""When a trial can no longer win. All curves here are costs: folds by epochs, lower is better."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kexp.results.curves import Floats, stack

# Nothing is pruned until this many trials are done, and the best few of them show how much folds disagree.
FEWEST_LEADERS, MOST_LEADERS = 3, 6
STANDARD_ERRORS = 1.5


def cost_of(curves: Floats) -> float:
    """A trial's result: the best of its fold-averaged curve."""
    return float(curves.mean(axis=0).min())


@dataclass(frozen=True)
class Leaders:
    """The best trial so far, the noise of a one-fold gap to it, and how much finished trials gained late."""

    best: Floats
    noise: float
    late_gain: Floats

    @classmethod
    def among(cls, done: Sequence[Floats], epochs: int) -> "Leaders | None":
        if len(done) < FEWEST_LEADERS or len(done[0]) < 2:
            return None
        top = np.array([stack(curves, epochs) for curves in sorted(done, key=cost_of)[:MOST_LEADERS]])
        so_far = np.minimum.accumulate(top, axis=2)
        by_fold = so_far[:, :, -1]
        # What is left of a fold's result once the trial's level and the fold's difficulty are taken out.
        residuals = by_fold - by_fold.mean(axis=0) - by_fold.mean(axis=1, keepdims=True) + by_fold.mean()
        variance = (residuals**2).sum() / np.prod(np.array(by_fold.shape) - 1)
        return cls(top[0], float(np.sqrt(2 * variance)), (so_far - so_far[:, :, -1:]).max(axis=(0, 1)))

    def after_folds(self, curves: Floats) -> float | None:
        """The cost that a trial with these finished folds is heading for, if that is out of reach of the best."""
        return self._out_of_reach(cost_of(curves) - cost_of(self.best[: len(curves)]), len(curves))

    def within_first_fold(self, curve: Floats) -> float | None:
        """Likewise part-way through the first fold, granting it all the gain that could still come."""
        epoch, epochs = len(curve), self.best.shape[1]
        recent_gain = curve[: epoch // 2].min() - curve.min()
        granted = max(recent_gain * (epochs - epoch) / (epoch / 2), self.late_gain[epoch - 1])
        return self._out_of_reach(curve.min() - granted - self.best[0].min(), 1)

    def checkpoints(self) -> set[int]:
        """The epochs of the first fold at which to ask. Earlier ones say too little."""
        epochs = self.best.shape[1]
        return {epoch for epoch in (epochs // 4, epochs // 2) if epoch >= 10}

    def _out_of_reach(self, gap: float, folds: int) -> float | None:
        error = self.noise * np.sqrt(1 / folds - 1 / len(self.best))
        return cost_of(self.best) + gap if folds < len(self.best) and gap > STANDARD_ERRORS * error else None
