"""A linear model and boosted trees, on the network's own folds and inputs."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from threadpoolctl import ThreadpoolController

from kexp.crossval.problem import Problem
from kexp.data.splits import Fold
from kexp.results.scores import Truth

Array = NDArray[Any]
Values = dict[str, Array]
# Given a deadline, waits for one fold's baselines.
Pending = Callable[[float], Values]

# The trees copy their inputs several times, so a larger table's wait for the network, and then take turns.
MOST_CELLS_SIDE_BY_SIDE = 10**7


@contextmanager
def started_baselines(problem: Problem) -> Iterator[list[Pending]]:
    """Begin on the baselines now, while importing and compiling leave a core idle."""
    folds, background, turn = problem.split.folds, ThreadPoolExecutor(1), threading.Lock()
    libraries = ThreadpoolController()  # found now: on a thread, the search can deadlock with an import

    def on_one_core(fold: Fold) -> Values:
        # OpenMP threads that wait for a busy core slow down manyfold.
        with libraries.limit(limits=1, user_api="openmp"):
            return _fold_values(problem, fold)

    def collect(started: Future[Values], fold: Fold, deadline: float) -> Values:
        """A fold that the background has not reached is done by the caller, unless time is up."""
        if not started.cancel():
            return started.result()
        return on_one_core(fold) if time.monotonic() < deadline else {}

    def in_turn(fold: Fold, deadline: float) -> Values:
        with turn:
            return _fold_values(problem, fold) if time.monotonic() < deadline else {}

    try:
        if not problem.settings.baselines:
            yield [lambda deadline: {} for _ in folds]
        elif len(problem.split.train) * np.prod(problem.layout.shape) > MOST_CELLS_SIDE_BY_SIDE:
            yield [partial(in_turn, fold) for fold in folds]
        else:
            yield [partial(collect, background.submit(on_one_core, fold), fold) for fold in folds]
    finally:
        background.shutdown(wait=False, cancel_futures=True)


def _fold_values(problem: Problem, fold: Fold) -> Values:
    """Each baseline's predicted values for the fold's validation rows."""
    encoder = problem.encoder(fold)
    x, new = (problem.inputs(encoder, rows).reshape(len(rows), -1) for rows in (fold.train, fold.validation))
    train = problem.truth.take(fold.train)
    regression = problem.target.kind == "regression"
    trees = _values(lambda y: _trees(regression, y, problem.settings.seed), train, x, new)
    scaler = StandardScaler(copy=False)
    x, new = scaler.fit_transform(x), scaler.transform(new)
    # Ridge may overwrite the inputs only if no other target needs them after it.
    model = Ridge(copy_X=problem.target.outputs > 1) if regression else LogisticRegression(max_iter=1000)
    linear = _values(lambda y: model, train, x, new)
    return {"linear": linear, "boosted_trees": trees}


def _trees(regression: bool, y: Array, seed: int) -> Any:
    if regression:
        return HistGradientBoostingRegressor(random_state=seed)
    # Its early stopping splits by class, which a class of one row does not allow.
    lone_row = np.unique(y, return_counts=True)[1].min() < 2
    return HistGradientBoostingClassifier(random_state=seed, early_stopping=False if lone_row else "auto")


def _values(make: Callable[[Array], Any], train: Truth, x: Array, new: Array) -> Array:
    def chances(y: Array, classes: int) -> Array:
        values, present = np.zeros((len(new), classes)), np.unique(y)
        values[:, present] = (
            make(y).fit(x, y, sample_weight=train.weights).predict_proba(new) if len(present) > 1 else 1
        )
        return values

    if train.target.kind == "regression":
        return np.column_stack([make(y).fit(x, y, sample_weight=train.weights).predict(new) for y in train.y.T])
    if train.target.kind == "multilabel":
        return np.column_stack([chances(y.astype(int), 2)[:, 1] for y in train.y.T])
    return chances(train.y, len(train.target.classes))
