import keras
import numpy as np
import pytest
from keras import layers
from scipy.stats import binomtest, kstest, norm

from kexp.training.dropout import hash_dropout


def masks(layer, shape, draws):
    model = keras.Sequential([layer])
    model.build(shape)
    hash_dropout(model)
    ones = np.ones(shape, "float32")
    assert np.array_equal(model(ones, training=False), ones)
    return np.stack([model(ones, training=True) for _ in range(draws)])


@pytest.mark.parametrize("rate", [0.01, 0.3, 0.9])
def test_units_are_dropped_at_the_rate_and_the_rest_scaled_up(rate):
    drawn = masks(layers.Dropout(rate, seed=1), (200, 100), 10)
    assert np.unique(drawn) == pytest.approx([0, 1 / (1 - rate)])
    assert binomtest(int((drawn == 0).sum()), drawn.size, rate).pvalue > 0.001


def test_masks_are_independent_between_steps_rows_units_and_seeds():
    drawn = np.stack([masks(layers.Dropout(0.5, seed=seed), (32, 32), 16) for seed in range(8)]) - 1
    for axis, size in enumerate(drawn.shape):
        lines = np.moveaxis(drawn, axis, 0).reshape(size, -1)
        agreement = (lines @ lines.T)[np.triu_indices(size, 1)] / np.sqrt(lines.shape[1])
        assert kstest(agreement, norm.cdf).pvalue > 0.001


def test_spatial_dropout_drops_whole_channels():
    drawn = masks(layers.SpatialDropout1D(0.5, seed=0), (20, 5, 6), 1)[0]
    assert not np.ptp(drawn, axis=1).any()
    assert np.ptp(drawn, axis=0).all()
