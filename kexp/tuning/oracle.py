"""keras-tuner's oracles, driven bare: no tuner, no files, and no state that cannot be replayed."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import keras_tuner as kt
import numpy as np

from kexp.training.hyperparameters import Values

Space = Sequence[Mapping[str, Any]]

# Hyperband's shortest trials then get a ninth of the epochs. Shorter ones would be all compiling.
BRACKETS = 3


class Oracle:
    """Proposes values for numbered proposals. The same calls in the same order give the same proposals."""

    def __init__(self, search: str, seed: int, epochs: int, space: Space, endless: bool) -> None:
        self._search, self._endless, self._trials = search, endless, dict[int, Any]()
        # keras-tuner takes 0 for "unseeded", and neighbouring seeds give the same values, shifted by one.
        self._seed = 1 + int(np.random.SeedSequence(seed).generate_state(1)[0]) // 4
        self._oracle = _make(search, self._seed, epochs)
        self._oracle._max_collisions = 1000
        self._oracle.save = self._oracle._save_trial = lambda *_: None
        self._oracle._check_consecutive_failures = lambda: None  # it would go through all trials after each
        self._oracle.verbose = 0
        self._learn(space)

    @property
    def space(self) -> list[Any]:
        return list(self._oracle.hyperparameters.space)

    @property
    def adapts(self) -> bool:
        """Whether scores shape the proposals."""
        return self._search in ("bayesian", "hyperband")

    def ask(self, number: int, *, given: Values | None = None, explore: bool = False) -> Values | None:
        """New values, or None if it has none for now. `given` replays a proposal; `explore` draws at random."""
        oracle = self._oracle
        if number == 1 and self._search in ("random", "bayesian"):
            given = _with_defaults({}, oracle.hyperparameters)
        if self._search == "hyperband":
            goes_on = self._endless or given is not None
            oracle.hyperband_iterations = np.inf if goes_on else oracle._current_iteration + 1
        if self._search == "bayesian":
            oracle._random_state = np.random.RandomState(self._seed + number)
            oracle._seed_state = self._seed + 100_000 * number
        # The others are replayed by asking again, which costs nothing and restores their inner state.
        if given is not None and (self._search == "bayesian" or (self._search, number) == ("random", 1)):
            oracle.populate_space = lambda _: {"status": "RUNNING", "values": dict(given)}
        elif explore and self._search == "bayesian":
            oracle.populate_space = lambda _: oracle._random_populate_space()
        with warnings.catch_warnings(action="ignore"):  # the Gaussian process seldom converges, and need not
            trial = oracle.create_trial(str(number))
        vars(oracle).pop("populate_space", None)
        if trial.status != "RUNNING":
            return None
        self._trials[number] = trial
        return dict(trial.hyperparameters.values)

    def declared(self, number: int, space: Space) -> None:
        """Learn of the hyperparameters that a proposal's build brought to light.

        An oracle that ignores scores hears no more of the proposal, so that timing cannot affect its order.
        """
        self._learn(space)
        if not self.adapts:
            self._end(number, 0.0)

    def tell(self, number: int, cost: float | None) -> None:
        """Lower is better, and None is a failure."""
        if self.adapts and number:
            self._end(number, cost)

    def _end(self, number: int, cost: float | None) -> None:
        trial = self._trials[number]
        if cost is not None:
            self._oracle.update_trial(trial.trial_id, {"cost": cost})
        trial.status = "FAILED" if cost is None else "COMPLETED"
        self._oracle.end_trial(trial)

    def _learn(self, space: Space) -> None:
        known = len(self.space)
        self._oracle.update_space(kt.HyperParameters.from_config({"space": space, "values": {}}))
        if len(self.space) == known:
            return
        # The oracles assume that every trial, and the fitted process, covers the whole space.
        for trial in self._trials.values():
            trial.hyperparameters.values = _with_defaults(trial.hyperparameters.values, self._oracle.hyperparameters)
        if self._search == "bayesian":
            self._oracle.gpr = self._oracle._make_gpr().set_params(n_restarts_optimizer=2)


def _make(search: str, seed: int, epochs: int) -> Any:
    shared = {"objective": kt.Objective("cost", "min"), "seed": seed}
    if search != "hyperband":
        kinds = {"random": "RandomSearch", "bayesian": "BayesianOptimization", "grid": "GridSearch"}
        return getattr(kt.oracles, f"{kinds[search]}Oracle")(max_trials=None, **shared)

    class Hyperband(kt.oracles.HyperbandOracle):  # type: ignore[misc]
        def _get_num_brackets(self) -> int:
            return min(int(super()._get_num_brackets()), BRACKETS)

    return Hyperband(max_epochs=epochs, **shared)


def _with_defaults(values: Values, space: Any) -> dict[str, Any]:
    filled = kt.HyperParameters()
    filled.values = dict(values)
    filled.merge(space.space, overwrite=False)
    return dict(filled.values)
