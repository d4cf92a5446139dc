from dataclasses import replace

import pytest

from kexp.results import leaderboard
from tests.report.sweeps import make_sweep


def test_pruned_and_short_trials_never_lead_however_good_their_score():
    sweep = make_sweep(6)
    sweep.trials["score"] = [3.0, 4.0, 0.1, 2.0, 0.1, 2.5]
    sweep.trials.loc[2, "epochs"] = 5
    assert list(leaderboard.contenders(sweep)["trial"]) == [4, 6, 1, 2]
    assert list(leaderboard.cut_short(sweep)["trial"]) == [3, 5]
    assert leaderboard.best_so_far(sweep).to_dict() == {1.5: 3, 3: 3, 6: 2, 9: 2}


def test_a_monitor_that_should_rise_ranks_the_other_way():
    sweep = make_sweep(mode="max")
    assert leaderboard.contenders(sweep)["trial"].iloc[0] == sweep.summary["winner"]
    assert leaderboard.best_so_far(sweep).is_monotonic_increasing


@pytest.mark.parametrize("mode", ["min", "max"])
def test_the_plotted_range_holds_the_winner_but_not_a_terrible_trial(mode):
    sweep = make_sweep(mode=mode)
    sweep.trials.loc[2, "score"] = 1e6 if mode == "min" else -1e6
    low, high = leaderboard.telling_range(sweep)
    assert low <= leaderboard.trial(sweep, sweep.summary["winner"])["score"] <= high
    assert 0 < high - low < 1


def test_pruned_defaults_have_no_score_to_gain_on():
    assert leaderboard.default_score(make_sweep(default_trial=5)) is None
    assert leaderboard.default_score(make_sweep()) == make_sweep().trials["score"][0]


@pytest.mark.parametrize(
    ("width", "rate", "found"),
    [("units", "lr", True), ("hidden", "LearningRate", True), ("units", "dropout_rate", False)],
)
def test_widths_and_the_rate_are_found_by_name(width, rate, found):
    sweep, names = make_sweep(), {"width_1": width, "learning_rate": rate, "layers": "hidden_layers"}
    space = {name: {"log": False} for name in names.values()}
    sweep = replace(sweep, trials=sweep.trials.rename(columns=names), summary=sweep.summary | {"space": space})
    assert leaderboard.widths_and_rate(sweep) == (([width], rate) if found else None)
