import numpy as np
import pytest
from scipy.stats import norm, rankdata

from kexp.models import plan
from kexp.models.bins import Bins


@pytest.mark.parametrize("seed", range(5))
def test_mean_fill_is_the_mean_of_each_rows_fill(seed):
    column = np.random.default_rng(seed).lognormal(size=500).round(seed)
    bins = Bins.of(column, 16)
    fills = ((column[:, None] - bins.edges[:-1]) / bins.widths).clip(0, 1)
    assert 0 < len(bins) <= 16
    assert bins.mean_fill == pytest.approx(fills.mean(axis=0))
    assert column.min() + fills @ bins.widths == pytest.approx(column)


def test_few_values_are_all_edges_with_their_mid_rank_scores():
    column = np.array([1.0, 1, 1, 2, 5, 5])
    bins = Bins.of(column, 16)
    assert bins.edges.tolist() == [1, 2, 5]
    assert bins.scores == pytest.approx(np.unique(norm.ppf((rankdata(column) - 0.5) / 6)))


def test_a_common_value_leaves_bins_for_the_rest():
    assert len(Bins.of(np.r_[np.zeros(9000), np.arange(1, 1001)], 16)) == 16


def test_only_spikes_are_spiky():
    random = np.random.default_rng(0)
    column, noise = random.integers(0, 60, 6000), random.normal(size=6000)

    def spikiness(outcome):
        return Bins.of(column, 128).spikiness((outcome / outcome.std())[:, None])

    assert spikiness(noise) == spikiness(noise + column) == spikiness(noise + 5 * (column > 30)) == 0
    assert spikiness(noise + 2 * (column % 7 == 3)) > 0.8


@pytest.mark.parametrize("inputs", [2, 50, 2000, (28, 28)])
def test_training_is_long_enough_on_small_tables_and_bounded_on_large_ones(inputs):
    for rows in (100, 1000, 10_000, 100_000, 1_000_000):
        epochs, batch_size = plan(rows, inputs, 1)
        assert epochs * rows / batch_size >= 300
        assert epochs * rows <= 3_500_000
