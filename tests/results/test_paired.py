import numpy as np
import pytest
from scipy import stats

from kexp.results.paired import paired_difference


def test_a_case_worked_by_hand():
    # The variance is 5/3, so the error is sqrt((1/4 + 1/3) * 5/3) = 0.9860; t(3) is 3.1824 at 97.5%.
    found = paired_difference([1, 2, 3, 4], overlap=1 / 3)
    assert (found.mean, found.lower, found.upper) == pytest.approx((2.5, -0.638, 5.638), abs=1e-3)
    assert not found.beyond_noise


@pytest.mark.parametrize("seed", range(10))
def test_without_overlap_it_is_the_ordinary_t_test_with_bonferronis_correction(seed):
    rng = np.random.default_rng(seed)
    differences, pairs = rng.normal(0.8, size=rng.integers(2, 30)), int(rng.integers(1, 10))
    found, expected = paired_difference(differences, 0, pairs), stats.ttest_1samp(differences, 0)
    assert found.p == pytest.approx(min(1, expected.pvalue * pairs))
    assert (found.lower, found.upper) == pytest.approx(expected.confidence_interval(1 - 0.05 / pairs))
    assert found.beyond_noise == (found.lower * found.upper > 0)


@pytest.mark.parametrize("differences", [[0, 0, 0], [5], [1, np.nan, 1]])
def test_no_evidence_is_never_beyond_noise(differences):
    assert not paired_difference(differences, 0.25).beyond_noise
