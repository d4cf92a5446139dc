"""Proposals, the journal and pruning, with no training."""

import itertools

import keras_tuner
import numpy as np
import pytest

from kexp.training.hyperparameters import holding, space_of, used
from kexp.tuning.agenda import Agenda
from kexp.tuning.journal import Journal
from kexp.tuning.oracle import Oracle
from kexp.tuning.pruning import Leaders, cost_of
from kexp.tuning.trial import Proposal, Result


def conditional(hp):
    for layer in range(hp.Int("depth", 1, 2)):
        hp.Choice(f"width_{layer}", [4, 8])
    if hp.Boolean("drop"):
        with hp.conditional_scope("drop", [True]):
            hp.Choice("rate", [0.1, 0.2])


def continuous(hp):
    conditional(hp)
    hp.Float("x", 0, 1, default=0.9)


class InProcess:
    """Stands in for a worker, with a builder that only asks for values."""

    def __init__(self, build):
        self.build = build

    def call(self, function, proposal, stacks, trains):
        self.build(hp := holding(proposal.values))
        return Proposal(proposal.number, proposal.values, proposal.epochs, None, used(hp), space_of(hp, {})), None


def search(folder, kind, build, most, stop_after=np.inf, at_once=1, seed=0):
    folder.mkdir(exist_ok=True)
    build(hp := keras_tuner.HyperParameters())
    journal, worker, running = Journal(folder, {}), InProcess(build), []
    agenda = Agenda(Oracle(kind, seed, 27, space_of(hp, {}), endless=most < np.inf), journal, most, 27)
    while (agenda.has_more or running) and len(journal.results) < stop_after:
        while len(running) < at_once and (family := agenda.take(worker, worker, at_once, stacks=False)):
            running += [proposal for proposal, _ in family]
        if running:
            proposal = running.pop()
            agenda.end(proposal, Result("done", (proposal.used.get("x", 0) - 0.3) ** 2))
    return journal


def proposals(journal):
    return [(dict(proposal.used), proposal.epochs) for proposal in journal.trials.values()]


@pytest.mark.parametrize("kind", ["grid", "random"])
def test_a_small_conditional_space_is_covered_exactly_once(tmp_path, kind):
    widths = [(4,), (8,), *itertools.product([4, 8], repeat=2)]
    expected = {(len(w), w, rate) for w in widths for rate in (None, 0.1, 0.2)}
    found = [values for values, _ in proposals(search(tmp_path, kind, conditional, np.inf))]
    assert len(found) == len(expected)
    assert {(v["depth"], tuple(v[f"width_{n}"] for n in range(v["depth"])), v.get("rate")) for v in found} == expected


@pytest.mark.parametrize(("kind", "at_once"), [("random", 3), ("grid", 3), ("hyperband", 1)])
def test_a_resumed_search_proposes_what_an_undisturbed_one_does(tmp_path, kind, at_once):
    undisturbed = search(tmp_path / "a", kind, continuous, 25)
    search(tmp_path / "b", kind, continuous, 20, stop_after=7, at_once=at_once)
    with (tmp_path / "b" / "journal.jsonl").open("a") as file:
        file.write('{"trial": 8, "res')
    resumed = search(tmp_path / "b", kind, continuous, 25, at_once=at_once)
    assert proposals(resumed) == proposals(undisturbed)
    assert sorted(resumed.results) == list(range(1, 26))


def test_seeds_differ_and_the_defaults_come_first(tmp_path):
    first, second = (proposals(search(tmp_path / str(seed), "random", continuous, 6, seed=seed)) for seed in (0, 1))
    assert first[0] == second[0] == ({"depth": 1, "width_0": 4, "drop": False, "x": 0.9}, 27)
    assert not {values["x"] for values, _ in first[1:]} & {values["x"] for values, _ in second[1:]}


def test_bayesian_search_resumes_and_closes_in(tmp_path):
    def build(hp):
        hp.Float("x", 0, 1, default=0.9)

    search(tmp_path, "bayesian", build, 9, stop_after=5, at_once=2)
    journal = search(tmp_path, "bayesian", build, 9, at_once=2)
    assert journal.trials[1].used == {"x": 0.9}
    assert journal.trials[journal.winner].used["x"] == pytest.approx(0.3, abs=0.03)


def test_only_a_trial_of_full_length_wins_hyperband(tmp_path):
    journal = search(tmp_path, "hyperband", continuous, np.inf, at_once=2)
    assert {proposal.epochs for proposal in journal.trials.values()} == {3, 9, 27}
    assert journal.trials[journal.winner].epochs == 27


@pytest.mark.parametrize(("build", "most"), [(continuous, 5), (conditional, np.inf), (continuous, 70)])
def test_any_hyperband_budget_ends_with_a_full_trial_and_resumes(tmp_path, build, most):
    journal = search(tmp_path, "hyperband", build, most, at_once=2)
    assert journal.trials[journal.winner].epochs == 27
    assert len(journal.trials) <= most
    assert proposals(search(tmp_path, "hyperband", build, np.inf))[: len(journal.trials)] == proposals(journal)


def curves(level, seed, speed=5):
    """Four folds of very unequal difficulty, which pairing must see through."""
    noise = np.random.default_rng(seed).normal(0, 0.01, (4, 1))
    return level + np.array([[3], [0], [1], [2]]) + noise + np.exp(-np.arange(100) / speed)


def test_pruning_stops_a_loser_and_spares_a_slow_starter():
    assert Leaders.among([curves(1, 0)], 100) is None
    leaders = Leaders.among([curves(1 + seed / 100, seed) for seed in range(5)], 100)
    assert leaders.after_folds(curves(1.2, 9)[:1]) == pytest.approx(cost_of(curves(1.2, 9)), abs=0.03)
    assert leaders.within_first_fold(curves(1.3, 9)[0, :50]) is not None
    assert leaders.after_folds(curves(0.95, 9)[:1]) is None
    assert leaders.within_first_fold(curves(0.8, 9, speed=40)[0, :25]) is None
    assert leaders.after_folds(curves(1.2, 9)) is None
