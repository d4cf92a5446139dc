"""The scores of predicted values against the truth."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from kexp.data.target import Target
from kexp.results.curves import Floats
from kexp.results.predictions import decide

Scores = dict[str, float]

# Keras clips probabilities here too, so one confident mistake cannot make the log loss infinite.
SMALLEST_PROBABILITY = 1e-7


@dataclass(frozen=True)
class Truth:
    """The encoded target of some rows, with their weights if they have any."""

    target: Target
    y: NDArray[Any]
    weights: Floats | None = None

    def take(self, rows: NDArray[np.intp]) -> "Truth":
        return Truth(self.target, self.y[rows], None if self.weights is None else self.weights[rows])

    def mean(self, values: NDArray[Any]) -> Any:
        return np.average(values, axis=0, weights=self.weights)


def score(truth: Truth, values: Floats, threshold: float = 0.5) -> Scores:
    """Every score for the kind of task. One that these rows leave undefined is NaN."""
    if truth.weights is not None and not truth.weights.all():
        # A row that weighs nothing must not make its class or value count as present.
        counted = np.flatnonzero(truth.weights)
        truth, values = truth.take(counted), values[counted]
    if truth.target.kind == "regression":
        return _regression_scores(truth, values)
    decided = decide(truth.target, values, threshold)
    scores = {
        "accuracy": float(np.mean(truth.mean(decided == truth.y))),
        "log_loss": error(truth, values, "log_loss"),
    }
    if truth.target.kind == "binary":
        return scores | _binary_scores(truth, values, decided)
    scores["macro_f1"] = _macro(metrics.f1_score, truth, decided)
    if truth.target.kind == "multiclass":
        scores["balanced_accuracy"] = _balanced_accuracy(truth, decided)
    return scores


def error(truth: Truth, values: Floats, metric: str) -> float:
    """`mae`, `rmse` or `log_loss` alone, averaged over the targets."""
    if metric == "mae":
        return float(truth.mean(np.abs(values - truth.y)).mean())
    if metric == "rmse":
        return float(np.sqrt(truth.mean((values - truth.y) ** 2)).mean())
    if truth.target.kind == "multilabel":
        given_to_truth = np.where(truth.y == 1, values, 1 - values)
    else:
        given_to_truth = values[np.arange(len(values)), truth.y]
    return float(np.mean(truth.mean(-np.log(np.maximum(given_to_truth, SMALLEST_PROBABILITY)))))


def _regression_scores(truth: Truth, values: Floats) -> Scores:
    variance = truth.mean((truth.y - truth.mean(truth.y)) ** 2)
    # Rounding leaves a constant such as 0.1 a variance of 1e-34, so the values themselves are compared.
    varies = np.ptp(truth.y, axis=0) > 0
    unexplained = truth.mean((values - truth.y) ** 2) / np.where(varies, variance, np.nan)
    scores = {name: error(truth, values, name) for name in ("mae", "rmse")}
    scores["r2"] = float(1 - unexplained.mean())
    if len(truth.target.names) > 1:
        each = truth.mean(np.abs(values - truth.y))
        scores |= {f"mae_{name}": float(mae) for name, mae in zip(truth.target.names, each, strict=True)}
    return scores


def _binary_scores(truth: Truth, values: Floats, decided: NDArray[Any]) -> Scores:
    positive, weighted = truth.target.positive, {"sample_weight": truth.weights}
    actual, chance = truth.y == positive, values[:, positive]
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        actual, decided == positive, average="binary", zero_division=0, **weighted
    )
    ranking = {"roc_auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}
    both_classes = 0 < truth.mean(actual) < 1
    return {
        **{name: float(f(actual, chance, **weighted)) if both_classes else np.nan for name, f in ranking.items()},
        "precision": float(precision),
        "recall": float(recall) if actual.any() else np.nan,
        "f1": float(f1),
        "balanced_accuracy": _balanced_accuracy(truth, decided),
    }


def _balanced_accuracy(truth: Truth, decided: NDArray[Any]) -> float:
    return _macro(metrics.recall_score, truth, decided, labels=np.unique(truth.y))


def _macro(metric: Callable[..., float], truth: Truth, decided: NDArray[Any], **options: Any) -> float:
    return float(metric(truth.y, decided, average="macro", sample_weight=truth.weights, zero_division=0, **options))


def constant_values(train: Truth, rows: int, metric: str = "") -> Floats:
    """The best guess that ignores the features: the class shares, the mean, or for `mae` the median."""
    if train.target.kind in ("binary", "multiclass"):
        counts = np.bincount(train.y, train.weights, minlength=len(train.target.classes))
        guess = counts / counts.sum()
    elif metric == "mae":
        guess = np.quantile(train.y, 0.5, axis=0, weights=train.weights, method="inverted_cdf")
    else:
        guess = train.mean(train.y)
    return np.tile(guess, (rows, 1))


def constant_scores(train: Truth, held_out: Truth, threshold: float = 0.5) -> Scores:
    scores = score(held_out, constant_values(train, len(held_out.y)), threshold)
    if train.target.kind == "regression":
        at_median = score(held_out, constant_values(train, len(held_out.y), "mae"))
        scores |= {name: value for name, value in at_median.items() if name.startswith("mae")}
    return scores


def best_threshold(truth: Truth, values: Floats, aim: str) -> float:
    """The cut between two classes with the best `f1`, or `balanced` accuracy, on these rows."""
    actual, chance = truth.y == truth.target.positive, values[:, truth.target.positive]
    share = truth.mean(actual)
    if not 0 < share < 1:
        return 0.5
    false_alarms, recall, cuts = metrics.roc_curve(actual, chance, sample_weight=truth.weights, drop_intermediate=False)
    f1 = 2 * share * recall / (share * (1 + recall) + (1 - share) * false_alarms)
    # The first cut is infinite: it calls no row positive.
    best = 1 + int(np.argmax((f1 if aim == "f1" else recall - false_alarms)[1:]))
    return float(cuts[best : best + 2].mean())


def spread(folds: Sequence[Mapping[str, float]]) -> dict[str, dict[str, float]]:
    """Each figure's mean and sample standard deviation, over the folds where it is defined."""
    summary = {}
    for name in folds[0]:
        values = [fold[name] for fold in folds if np.isfinite(fold[name])]
        summary[name] = {
            "mean": float(np.mean(values)) if values else np.nan,
            "std": float(np.std(values, ddof=1)) if len(values) > 1 else np.nan,
        }
    return summary
