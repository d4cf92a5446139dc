"""The arrays that one model trains and validates on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Positions = NDArray[np.intp]
Logs = dict[str, Any]
# From an order of the training rows to that epoch's training logs, validation logs and weights.
Epoch = Callable[[Positions], tuple[Logs, Logs, list[Array]]]


@dataclass(frozen=True)
class Rows:
    """All non-test rows, and which of them train and which validate.

    Every fold holds the same number of rows, however they are divided, so one compiled program fits all.
    """

    x: Array
    y: Array
    weights: Array | None
    train: Positions
    validation: Positions
    # Already part of the training rows' `weights`.
    class_weights: Array | None = None

    @property
    def arrays(self) -> tuple[Array, ...]:
        """What Keras takes as data: `(x, y)` or `(x, y, sample_weight)`."""
        return (self.x, self.y) if self.weights is None else (self.x, self.y, self.weights)

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.train), len(self.validation)

    def take(self, positions: Positions) -> tuple[Array, ...]:
        return tuple(array[positions] for array in self.arrays)

    def steps(self, batch_size: int) -> int:
        return -(-len(self.train) // batch_size)

    def order(self, seed: int, epoch: int) -> Positions:
        """The training rows as one epoch visits them."""
        return np.random.default_rng([seed, epoch]).permutation(self.train)


def inference_batch(x: Array) -> int:
    """Rows to validate or predict at once: as many as is fast, and fewer when a row is large."""
    return int(np.clip(2**18 // np.prod(x.shape[1:]), 64, 4096))


def check_reported(logs: Logs, metrics: Iterable[str], step: str) -> None:
    """A compiled epoch reads its logs from the model's metrics, and would miss anything else."""
    if set(logs) != set(metrics):
        raise NotImplementedError(f"its {step} reports values that are not among its metrics")
