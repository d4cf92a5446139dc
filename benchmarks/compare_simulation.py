"""How often `kexp compare` calls equal models different, and how often it finds a real difference.

Each table's target is the sum of four columns and noise. Models that each see one of the first three columns
are equal by symmetry, although on any one table some do better. The better model sees the first column and
the fourth, whose effect is smaller.

    .venv/bin/python benchmarks/compare_simulation.py
"""

import numpy as np
import pandas as pd
import sklearn
from loky import get_reusable_executor
from sklearn.linear_model import Ridge
from sklearn.model_selection import RepeatedKFold
from sklearn.tree import DecisionTreeRegressor

from kexp.results.comparison import WORSE, compare
from kexp.results.record import Record

TABLES, ROWS, FOLDS, REPEATS = 300, 300, 5, 5
EFFECTS = [1, 1, 1, 0.6]
VIEWS = {"a": [0], "b": [1], "c": [2], "better": [0, 3]}
CONTESTS = {"2 equal": ["a", "b"], "3 equal": ["a", "b", "c"], "1 better": ["a", "better"]}
LEARNERS = {"ridge": Ridge(), "tree": DecisionTreeRegressor(min_samples_leaf=10, random_state=0)}


def cross_validate(learner, x, y, splits):
    return [np.abs(learner.fit(x[fit], y[fit]).predict(x[held]) - y[held]).mean() for fit, held in splits]


def as_record(errors):
    """As much of a run as `compare` reads."""
    sizes = {"n_train": ROWS - ROWS // FOLDS, "n_val": ROWS // FOLDS}
    summary = {
        "task": "simulation",
        "target": {"names": ["y"], "kind": "regression", "classes": [], "positive": 1},
        "metric": "mae",
        "cv": {"mae": {"mean": np.mean(errors)}},
        "folds": [sizes | {"scores": {"mae": error}} for error in errors],
        "data": {"source": "", "sha256": "", "folds_sha256": "", "simulated": True},
        "settings": {"repeats": len(errors) // FOLDS, "weight": None, "time": None},
        "model": dict.fromkeys(["optimizer", "loss", "parameters"]),
        "hyperparameters": {},
    }
    return Record(summary, history=None, oof=None, test=None, importance=None)


def one_table(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROWS, len(EFFECTS)))
    y = x @ EFFECTS + rng.normal(scale=0.5, size=ROWS)
    splits = list(RepeatedKFold(n_splits=FOLDS, n_repeats=REPEATS, random_state=seed).split(x))
    outcomes = []
    for name, learner in LEARNERS.items():
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            errors = {view: cross_validate(learner, x[:, seen], y, splits) for view, seen in VIEWS.items()}
        for repeats in (1, REPEATS):
            records = {view: as_record(values[: repeats * FOLDS]) for view, values in errors.items()}
            outcome = {"learner": name, "repeats": repeats}
            for contest, views in CONTESTS.items():
                verdicts = compare({view: records[view] for view in views}).table["verdict"]
                outcome[contest] = (verdicts.drop("better", errors="ignore") == WORSE).any()
            outcomes.append(outcome | {"its gain": 1 - np.mean(errors["better"]) / np.mean(errors["a"])})
    return outcomes


if __name__ == "__main__":
    tables = get_reusable_executor().map(one_table, range(TABLES), chunksize=10)
    shares = pd.DataFrame([row for rows in tables for row in rows]).groupby(["learner", "repeats"]).mean()
    print(f"Share of {TABLES} tables on which a model was called worse ({ROWS} rows, {FOLDS} folds)")
    print(shares.to_string(float_format="{:.1%}".format))
