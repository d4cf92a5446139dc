from dataclasses import replace

import numpy as np
import pytest

from kexp.results.verdict import standings, training_length
from tests.report.records import changed, make_record, with_baseline

EPOCH = np.arange(1, 201)
FALLING = 1 + np.exp(-EPOCH / 10)


def trained(validation, loss=FALLING, seed=0, **summary):
    record = make_record(epochs=len(EPOCH))
    jitter = np.random.default_rng(seed).normal(0, 0.02, len(record.history))
    history = record.history.assign(val_loss=np.tile(validation, 4) + jitter, loss=np.tile(loss, 4))
    return changed(replace(record, history=history), **summary)


def test_a_noisy_flat_curve_is_neither_short_nor_overfitted():
    assert {training_length(trained(FALLING, seed=seed)) for seed in range(20)} == {"enough"}


def test_a_curve_that_still_falls_is_too_short():
    assert training_length(trained(2 - EPOCH / 200)) == "too short"
    assert training_length(make_record(epochs=1)) == "too short"


def test_a_rise_is_overfitting_only_while_the_training_loss_falls():
    rising = FALLING + EPOCH / 1000
    assert training_length(trained(rising)) == "overfitted"
    assert training_length(trained(rising, loss=rising)) == "unstable"


def test_a_monitor_that_should_rise_is_read_the_other_way():
    assert training_length(trained(EPOCH / 200, mode="max")) == "too short"


def test_folds_that_all_ended_before_the_budget_stopped_early():
    record = make_record()
    budget = record.summary["settings"] | {"epochs": 100}
    assert training_length(changed(record, settings=budget)) == "stopped early"


def test_standings_say_who_is_ahead_of_whom():
    constant, trees = standings(with_baseline(make_record(), "boosted_trees", 0.9))
    assert (constant.ahead, constant.folds_won, constant.beyond_noise) == (True, 4, True)
    assert (trees.ahead, trees.folds_won) == (False, 0)
    assert trees.baseline_error == pytest.approx(0.9 * trees.network_error)
