"""A linear model and boosted trees, on the network's own folds and inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from kexp.crossval.study import Study
from kexp.data.splits import Fold
from kexp.results.scores import Truth
from kexp.training.rows import Array


def baseline_values(study: Study, fold: Fold) -> dict[str, Array]:
    """Each baseline's predicted values for the fold's validation rows."""
    encoder = study.layout.fit(study.sample.features, fold.train)
    x, new = (study.inputs(encoder, rows).reshape(len(rows), -1) for rows in (fold.train, fold.validation))
    train = study.truth.take(fold.train)
    regression = study.target.kind == "regression"
    # Other cores are training folds, and OpenMP threads that wait for a busy core slow down manyfold.
    with threadpool_limits(1, user_api="openmp"):
        trees = _values(lambda y: _trees(regression, y, study.settings.seed), train, x, new)
    scaler = StandardScaler(copy=False)
    x, new = scaler.fit_transform(x), scaler.transform(new)
    linear = _values(lambda y: Ridge(copy_X=False) if regression else LogisticRegression(max_iter=1000), train, x, new)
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
