"""Records of scikit-learn models, in the form that a run has."""

from dataclasses import asdict, replace
from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import RepeatedKFold

from kexp.data.target import Target
from kexp.io.folders import plain
from kexp.results import curves, scores
from kexp.results.predictions import labelled, prediction_table
from kexp.results.record import Record
from kexp.settings import Settings

REGRESSION = Target(("Age",), "regression")
TWO_TARGETS = Target(("height", "price"), "regression")
BINARY = Target(("left",), "binary", ("gone", "stayed"), positive=0)
SPECIES = Target(("Species",), "multiclass", ("Iris-setosa", "Iris-versicolor", "Iris-virginica"))
LETTERS = Target(("letter",), "multiclass", tuple("ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
MULTILABEL = Target(("rain", "wind", "fog"), "multilabel", (0, 1))
TARGETS = [REGRESSION, TWO_TARGETS, BINARY, SPECIES, LETTERS, MULTILABEL]
AWKWARD = (
    "<script>alert(1)</script>",
    r"$\frac{$ or $5",
    "[bold]\x1b[2Jx",
    "最高気温",
    "가격",
    "long name " * 12,
)


def table(target, rows, columns, rng):
    x = rng.normal(size=(rows, columns))
    outputs = len(target.classes) if target.kind in ("binary", "multiclass") else len(target.names)
    signal = x @ rng.normal(size=(columns, outputs)) * 2 + rng.normal(size=(rows, outputs))
    if target.kind == "regression":
        return x, (signal + 10) * 1000.0 ** np.arange(outputs)
    if target.kind == "multilabel":
        return x, (signal > 0).astype(float)
    y = signal.argmax(axis=1)
    y[: 8 * outputs] = np.tile(np.arange(outputs), 8)  # every class is in every training set
    return x, y


def fit(target, x, y):
    if target.kind == "regression":
        model = Ridge().fit(x, y)
        return lambda rows: model.predict(rows).reshape(len(rows), -1)
    if target.kind == "multilabel":
        models = [LogisticRegression().fit(x, label) for label in y.T]
        return lambda rows: np.column_stack([model.predict_proba(rows)[:, 1] for model in models])
    return LogisticRegression().fit(x, y).predict_proba


@cache
def make_record(
    target=REGRESSION,
    rows=300,
    columns=("a", "b", "c"),
    folds=4,
    repeats=1,
    epochs=40,
    weighted=False,
    seed=0,
):
    """Scores, predictions and importance are a linear model's; the curves are drawn, and overfit."""
    rng = np.random.default_rng(seed)
    x, y = table(target, rows, len(columns), rng)
    truth = scores.Truth(target, y, rng.uniform(0.1, 3, rows) if weighted else None)
    metric = "mae" if target.kind == "regression" else "log_loss"
    results, history, oof, importance = [], [], [], []
    splits = RepeatedKFold(n_splits=folds, n_repeats=repeats, random_state=0).split(x)
    for place, (train, held) in enumerate(splits):
        which = {"repeat": place // folds + 1, "fold": place % folds + 1}
        predict, held_out = fit(target, x[train], y[train]), truth.take(held)
        values = predict(x[held])
        fold_scores = scores.score(held_out, values)
        frame = labelled("truth", target, y[held]).join(prediction_table(target, values, 0.5))
        oof.append(frame.assign(row=held, **which, **({"weight": held_out.weights} if weighted else {})))
        for position, name in enumerate(columns):
            shuffled = x[held].copy()
            rng.shuffle(shuffled[:, position])
            increase = scores.error(held_out, predict(shuffled), metric) - fold_scores[metric]
            importance.append(which | {"column": name, "increase": increase})
        epoch = np.arange(1, epochs + 1)
        loss = fold_scores[metric] * (0.9 + 3 * np.exp(-epoch / 3))
        validation = loss + fold_scores[metric] * (0.2 * epoch / epochs + rng.normal(0, 0.01, epochs))
        history.append(pd.DataFrame(which | {"epoch": epoch, "loss": loss, "val_loss": validation}))
        results.append(
            which
            | {"n_train": len(train), "n_val": len(held), "epochs": epochs, "stalled": None}
            | {"best_epoch": validation.argmin() + 1, "best": validation.min(), "final": validation[-1]}
            | {"scores": fold_scores}
            | {"baselines": {"constant": scores.constant_scores(truth.take(train), held_out)}}
        )
    history = pd.concat(history, ignore_index=True)
    settings = Settings(target=target.names, epochs=epochs, folds=folds, repeats=repeats)
    summary = summarise(target, results, columns, settings) | {
        "metric": metric,
        "best_epoch": curves.best_epoch(curves.average(history)["val_loss"], "min"),
        "rows": {"total": rows + 50, "train": rows, "test": 50},
        "data": {"source": "made.csv", "sha256": f"{seed:064}", "simulated": False, "folds_sha256": "f" * 64},
    }
    return Record(plain(summary), history, pd.concat(oof, ignore_index=True), None, pd.DataFrame(importance))


def summarise(target, folds, columns, settings):
    constant = scores.spread([fold["baselines"]["constant"] for fold in folds])
    layer = {"name": "dense", "type": "Dense", "shape": [target.outputs], "parameters": 4 * target.outputs}
    return {
        "format": 1,
        "task": "example",
        "created": "2026-01-02T03:04:05",
        "command": "kexp run made.csv",
        "kind": target.kind,
        "target": target.to_dict(),
        "monitor": "val_loss",
        "mode": "min",
        "threshold": 0.5,
        "engine": "compiled",
        "engine_reason": None,
        "columns": [{"name": name, "kind": "number", "role": "feature", "reason": ""} for name in columns],
        "settings": asdict(settings),
        "hyperparameters": {"width": 64},
        "model": {"optimizer": "adam", "loss": "mse", "parameters": layer["parameters"], "layers": [layer]},
        "folds": folds,
        "fold_spread": scores.spread([{k: fold[k] for k in ("best_epoch", "best", "final")} for fold in folds]),
        "cv": scores.spread([fold["scores"] for fold in folds]),
        "test": folds[0]["scores"],
        "baselines": {"constant": {name: each["mean"] for name, each in constant.items()}},
        "notes": [],
        "warnings": [],
        "versions": {"kexp": "0.1.0"},
        "seconds": {"total": 2.0, "training": 1.0},
    }


def changed(record, **summary):
    return replace(record, summary=record.summary | summary)


def with_errors(record, errors):
    """The record with these values of its metric, one for each fold."""
    metric = record.summary["metric"]
    pairs = zip(record.summary["folds"], errors, strict=True)
    folds = [fold | {"scores": fold["scores"] | {metric: float(error)}} for fold, error in pairs]
    return changed(record, folds=folds, cv=scores.spread([fold["scores"] for fold in folds]))


def with_baseline(record, name, times):
    """The record with a baseline whose error is `times` the network's in every fold."""
    metric = record.summary["metric"]
    folds = [
        fold | {"baselines": fold["baselines"] | {name: {metric: times * fold["scores"][metric]}}}
        for fold in record.summary["folds"]
    ]
    mean = {metric: times * record.summary["cv"][metric]["mean"]}
    return changed(record, folds=folds, baselines=record.summary["baselines"] | {name: mean})


def simulated(record):
    return changed(record, data=record.summary["data"] | {"simulated": True, "source": "hr-simulated"})
