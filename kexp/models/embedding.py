"""The layer that turns each number into a few learned curves."""

import keras
import numpy as np
from keras import ops
from scipy.stats import rankdata

from kexp.models.bins import Array, Bins, sampled
from kexp.models.parts import Part, Shape, Tensor, registered

MOST_OUTCOMES = 10


def filled(values: Tensor, lefts: Tensor, steepness: Tensor) -> Tensor:
    """How far each value fills each of its bins, from 0 to 1, along a new last axis."""
    return ops.clip((values[..., None] - lefts) * steepness, 0, 1)


@registered
class NumberEmbedding(Part):
    """Replaces each of the first `numbers` inputs with `size` piecewise-linear curves, and halves the rest.

    A curve starts as a multiple of the number's normal score. It learns to bend at the edges of the bins,
    and to spike at single edges in those columns where the training rows show spikes.
    """

    def __init__(self, numbers: int, bins: int, size: int, **options: object) -> None:
        super().__init__(**options)
        self.numbers, self.bins, self.size = numbers, bins, size

    def build(self, input_shape: Shape) -> None:
        spread = keras.initializers.RandomUniform(-(0.75**0.5), 0.75**0.5)
        self.slopes = self.add_weight((self.numbers, 1, self.size), spread, name="slopes")
        self.bends = self.add_weight((self.numbers, self.bins, self.size), "zeros", name="bends")
        self.spikes = self.add_weight((self.numbers, self.bins, self.size), "zeros", name="spikes")
        self.statistics = self.add_statistic("statistics", (6, self.numbers, self.bins))

    def calibrate(self, x: Array, y: Array) -> None:
        rows = sampled(len(x))
        columns, outcomes = x.reshape(len(x), -1)[rows, : self.numbers].T, _outcomes(y[rows])
        statistics = np.zeros(self.statistics.shape, "float32")
        for number, column in enumerate(columns):
            if bins := Bins.of(column, self.bins):
                statistics[:, number, : len(bins)] = _statistics(bins, outcomes)
        self.statistics.assign(statistics)

    def call(self, inputs: Tensor) -> Tensor:
        lefts, steepness, mean_fill = (self.statistics[row][:, None] for row in range(3))
        fill = filled(ops.transpose(inputs[:, : self.numbers]), lefts, steepness) - mean_fill
        curves = ops.transpose(ops.matmul(fill, self._rises()), (1, 0, 2))
        flags = inputs[:, self.numbers :]
        return ops.concatenate([ops.reshape(curves, (-1, self.numbers * self.size)), flags / 2], axis=1)

    def _rises(self) -> Tensor:
        """How much each curve rises across each bin. A spike rises across one, and falls across the next."""
        score_rise, bend_scale, spike_scale = (self.statistics[row][..., None] for row in range(3, 6))
        spikes = spike_scale * self.spikes
        falls = ops.pad(spikes[:, :-1], [(0, 0), (1, 0), (0, 0)])
        return score_rise * self.slopes + bend_scale * self.bends + spikes - falls

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], input_shape[1] + self.numbers * (self.size - 1)


def _statistics(bins: Bins, outcomes: Array) -> tuple[Array, ...]:
    bend_scale = np.full(len(bins), len(bins) ** -0.5)
    spike_scale = np.append(np.full(len(bins) - 1, bins.spikiness(outcomes)), 0)
    return bins.edges[:-1], bins.steepness, bins.mean_fill, np.diff(bins.scores), bend_scale, spike_scale


def _outcomes(y: Array) -> Array:
    """A few standardised columns that stand for the labels. Ranks keep an outlier from looking like a spike."""
    if y.ndim == 1:
        y = y[:, None] == np.argsort(-np.bincount(y), kind="stable")[:MOST_OUTCOMES]
    ranks = rankdata(y[:, :MOST_OUTCOMES], axis=0)
    return np.asarray((ranks - ranks.mean(axis=0)) / ranks.std(axis=0).clip(1e-9))
