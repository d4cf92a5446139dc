"""Following a trend beyond the training rows, where the network by itself is flat."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kexp.models.bins import Array, sampled
from kexp.models.parts import Part, Shape, Tensor, registered

# Rows that end within this many standard deviations fill their range, as times do. Past a long tail, a new
# value is more likely an outlier than the next step of a trend.
LONGEST_OPEN_TAIL = 2.5
# A trend is followed for this many times the width of the training range.
REACH = 3
# Multiplications to spend on the slopes, and the rows to fit them on however wide the table is.
SLOPE_WORK, FEWEST_SLOPE_ROWS = 10**9, 2000


@registered
class Trend(Part):
    """Adds a linear model's slope times how far each of the first `numbers` inputs is out of its range.

    Within the training range it adds nothing to the `network` that it wraps.
    """

    def __init__(self, network: keras.Sequential, numbers: int, **options: object) -> None:
        super().__init__(**options)
        self.network, self.numbers = network, numbers

    def build(self, input_shape: Shape) -> None:
        self.limits = self.add_statistic("limits", (4, self.numbers))
        self.slopes = self.add_statistic("slopes", (self.numbers, self.network.output_shape[-1]))

    def calibrate(self, x: Array, y: Array) -> None:
        numbers = x.reshape(len(x), -1)[:, : self.numbers]
        rows = sampled(len(x))[: max(SLOPE_WORK // self.numbers**2, FEWEST_SLOPE_ROWS)]
        sample = numbers[rows].astype("float64")
        mean, spread = sample.mean(axis=0), sample.std(axis=0)
        ends = np.stack([numbers.min(axis=0), numbers.max(axis=0)]).astype("float64")
        reach = REACH * np.ptp(ends, axis=0) * (abs(ends - mean) < LONGEST_OPEN_TAIL * spread)
        self.limits.assign(np.stack([*ends, -reach[0], reach[1]]))
        spread[spread == 0] = 1
        self.slopes.assign(_ridge((sample - mean) / spread, y[rows].astype("float64")) / spread[:, None])

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        outputs = self.network(inputs, training=training)
        if training:
            return outputs
        (low, high, back, forth), numbers = ops.unstack(self.limits), inputs[:, : self.numbers]
        return outputs + ops.matmul(ops.clip(numbers - ops.clip(numbers, low, high), back, forth), self.slopes)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.network.output_shape[-1]

    def get_config(self) -> dict[str, Any]:
        network = keras.saving.serialize_keras_object(self.network)
        return {**super().get_config(), "network": network, "numbers": self.numbers}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Trend":
        return cls(**config | {"network": keras.saving.deserialize_keras_object(config["network"])})


def _ridge(x: Array, y: Array) -> Array:
    """The penalty of a prior in which the standardised columns together explain about half of the target."""
    (rows, columns), y = x.shape, y - y.mean(axis=0)
    if columns > rows:
        # The same slopes from a matrix of rows by rows, since one of columns by columns may not fit in memory.
        return np.asarray(x.T @ np.linalg.solve(x @ x.T + columns * np.eye(rows), y))
    return np.linalg.solve(x.T @ x + columns * np.eye(columns), x.T @ y)
