import numpy as np
import pytest
from sklearn import metrics

from kexp.data.target import Target
from kexp.results import curves
from kexp.results.scores import Truth, best_threshold, constant_scores, score

BINARY = Target(("y",), "binary", ("no", "yes"))


def test_a_fold_that_stopped_carries_its_last_value():
    assert curves.stack([[3, 2, 1], [5, 4]]).tolist() == [[3, 2, 1], [5, 4, 4]]


def test_each_fold_is_scored_where_the_others_of_its_repeat_were_best():
    folds = [[1, 5, 5], [5, 1, 4], [5, 2, 1], [9, 9], [3, 2, 1]]
    assert curves.scoring_epochs(folds, [1, 1, 1, 2, 2], "min") == [2, 1, 1, 2, 1]
    assert curves.scoring_epochs([[1, 2, 3]], [1], "min") == [3]
    assert curves.best_epoch([np.nan, 1, 3, 3], "max") == 3


@pytest.mark.parametrize("seed", range(5))
def test_weighted_scores_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    y, weights, chance = rng.integers(2, size=50), rng.uniform(0.1, 2, 50), rng.uniform(0.01, 0.99, 50)
    found = score(Truth(BINARY, y, weights), np.column_stack([1 - chance, chance]), 0.3)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, chance, sample_weight=weights))
    for name in ("accuracy", "balanced_accuracy", "f1"):
        assert found[name] == pytest.approx(getattr(metrics, f"{name}_score")(y, chance >= 0.3, sample_weight=weights))

    truth, values = rng.normal(size=(2, 50, 2))
    found = score(Truth(Target(("u", "v"), "regression"), truth, weights), values)
    theirs = {"mae": metrics.mean_absolute_error, "rmse": metrics.root_mean_squared_error, "r2": metrics.r2_score}
    for name, function in theirs.items():
        assert found[name] == pytest.approx(function(truth, values, sample_weight=weights))


def test_the_constant_is_the_median_for_mae_and_the_mean_otherwise():
    truth = Truth(Target(("y",), "regression"), np.array([[0.0], [0.0], [9.0]]))
    assert constant_scores(truth, truth) == pytest.approx({"mae": 3, "rmse": 18**0.5, "r2": 0})


@pytest.mark.parametrize("seed", range(5))
def test_the_threshold_is_the_best_of_all_cuts(seed):
    rng = np.random.default_rng(seed)
    chance = rng.uniform(size=40).round(1)
    y = (rng.uniform(size=40) < chance**3).astype(int)
    cut = best_threshold(Truth(BINARY, y), np.column_stack([1 - chance, chance]), "f1")
    assert metrics.f1_score(y, chance >= cut) == max(metrics.f1_score(y, chance >= other) for other in chance)


def test_r2_of_a_constant_is_undefined_despite_rounding():
    truth = Truth(Target(("y",), "regression"), np.full((3, 1), 0.1))
    assert np.isnan(score(truth, np.zeros((3, 1)))["r2"])


def test_a_row_that_weighs_nothing_changes_no_score():
    target, y = Target(("y",), "multiclass", ("a", "b", "c")), np.array([0, 1, 2])
    values = np.full((3, 3), 0.1) + 0.7 * np.eye(3)
    assert score(Truth(target, y, np.array([1.0, 1, 0])), values) == score(Truth(target, y[:2]), values[:2])
