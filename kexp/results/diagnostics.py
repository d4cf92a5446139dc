"""Where a run goes wrong and what it relies on, from its out-of-fold predictions.

Every repeat's predictions are pooled, and rows count by their weights if they have any.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kexp.results.curves import Floats
from kexp.results.predictions import columns_for, value_columns
from kexp.results.record import Record

Flags = NDArray[np.bool_]

# More rows than this change no pixel of a curve.
ENOUGH_FOR_A_CURVE = 20_000
CALIBRATION_BANDS = 10
WORST_ROWS = 10
THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


@dataclass(frozen=True)
class Ranking:
    """One class or label against the rest, at every threshold."""

    false_alarms: Floats
    hits: Floats
    recall: Floats
    precision: Floats


def truth(record: Record) -> NDArray[Any]:
    return _encoded("truth", record)


def _encoded(part: str, record: Record) -> NDArray[Any]:
    """Each row's class index, or a column for each target or label."""
    target, columns = record.target, record.oof[columns_for(part, record.target)]
    if target.kind in ("binary", "multiclass"):
        return pd.Index(target.classes).get_indexer(pd.Index(columns[part]))
    return (columns == target.classes[1] if target.classes else columns).to_numpy(np.float64)


def values(record: Record) -> Floats:
    return record.oof[value_columns(record.target)].to_numpy(np.float64)


def residuals(record: Record) -> Floats:
    """Truth minus prediction, a column for each target."""
    return np.asarray(truth(record) - values(record))


def _weights(record: Record) -> Floats:
    return record.oof["weight"].to_numpy(np.float64) if "weight" in record.oof else np.ones(len(record.oof))


def _decisions(record: Record) -> NDArray[Any]:
    """As the folds made them: the run's own threshold was chosen on these very rows."""
    return _encoded("prediction", record)


def confusion(record: Record) -> pd.DataFrame:
    """True classes by predicted classes."""
    classes = list(record.target.classes)
    cells = truth(record) * len(classes) + _decisions(record)
    counts = np.bincount(cells, _weights(record), minlength=len(classes) ** 2)
    return pd.DataFrame(counts.reshape(len(classes), -1), index=classes, columns=classes)


def outcomes(record: Record) -> pd.DataFrame:
    """For each class or label: its rows found and missed, and the other rows flagged and passed."""
    weights = _weights(record)
    if record.target.kind == "multilabel":
        actual, called = truth(record), _decisions(record)
        totals = weights @ (actual * called), weights @ actual, weights @ called
        return _outcomes(*totals, weights.sum()).set_axis(list(record.target.names))
    matrix = confusion(record)
    counts = matrix.to_numpy()
    totals = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    return _outcomes(*totals, weights.sum()).set_axis(matrix.index)


def _outcomes(found: Floats, actual: Floats | float, called: Floats, total: float) -> pd.DataFrame:
    missed, flagged = actual - found, called - found
    return pd.DataFrame(
        {"found": found, "missed": missed, "false alarm": flagged, "rightly passed": total - actual - flagged}
    )


def _rates(counts: pd.DataFrame) -> pd.DataFrame:
    found = counts["found"]
    actual, called = found + counts["missed"], found + counts["false alarm"]
    return pd.DataFrame({"precision": found / called, "recall": found / actual, "f1": 2 * found / (actual + called)})


def class_scores(record: Record) -> pd.DataFrame:
    """Precision, recall, F1 and rows of each class or label. A share of no rows is NaN."""
    counts = outcomes(record)
    return _rates(counts).assign(rows=counts["found"] + counts["missed"])


def thresholds(record: Record) -> pd.DataFrame:
    """What other thresholds would give for two classes, with the run's own among them."""
    ((_, actual, chance),), weights = _against_the_rest(record), _weights(record)
    cuts = sorted({*THRESHOLDS, record.summary["threshold"]})
    found, called = (np.array([mass @ (chance >= cut) for cut in cuts]) for mass in (weights * actual, weights))
    counts = _outcomes(found, float(weights @ actual), called, weights.sum()).set_axis(cuts)
    right = counts["found"] + counts["rightly passed"]
    return _rates(counts).assign(accuracy=right / weights.sum(), flagged=called / weights.sum())


def _against_the_rest(record: Record) -> Iterator[tuple[Any, Flags, Floats]]:
    target, y, chances = record.target, truth(record), values(record)
    if target.kind == "multilabel":
        return ((name, y[:, i] == 1, chances[:, i]) for i, name in enumerate(target.names))
    indices = [target.positive] if target.kind == "binary" else range(len(target.classes))
    return ((target.classes[i], y == i, chances[:, i]) for i in indices)


def rankings(record: Record, labels: pd.Index) -> dict[Any, Ranking]:
    """The ROC and precision-recall curves of these labels; of two classes, only the positive one has any."""
    weights = _weights(record)
    return {
        label: _ranking(actual, chance, weights)
        for label, actual, chance in _against_the_rest(record)
        if label in labels and weights @ actual > 0 and weights @ ~actual > 0
    }


def _ranking(actual: Flags, chance: Floats, weights: Floats) -> Ranking:
    from sklearn import metrics  # a second, which only these curves need

    # Each side is thinned by itself and weighed back up, so that a rare class keeps all its rows.
    sides = [np.flatnonzero(actual), np.flatnonzero(~actual)]
    kept = [side[sample(len(side), ENOUGH_FOR_A_CURVE)] for side in sides]
    rows = np.concatenate(kept)
    mass = np.concatenate([weights[few] * len(side) / len(few) for few, side in zip(kept, sides, strict=True)])
    false_alarms, hits, _ = metrics.roc_curve(actual[rows], chance[rows], sample_weight=mass)
    precision, recall, _ = metrics.precision_recall_curve(actual[rows], chance[rows], sample_weight=mass)
    return Ranking(false_alarms, hits, recall, precision)


def sample(rows: int, most: int) -> NDArray[np.int64]:
    """The positions of all rows, or of a fixed random choice of `most`."""
    return np.arange(rows) if rows <= most else np.random.default_rng(0).choice(rows, most, replace=False)


def calibration(record: Record) -> pd.DataFrame:
    """For each band of `predicted` probability, how often it was `observed`, and its `share` of the rows.

    It is the probability of the positive class, of the likeliest of many classes, or of every label.
    """
    y, chances, weights = truth(record), values(record), _weights(record)
    if record.target.kind == "multilabel":
        actual, chance, weights = y.ravel(), chances.ravel(), weights.repeat(y.shape[1])
    elif record.target.kind == "binary":
        actual, chance = y == record.target.positive, chances[:, record.target.positive]
    else:
        actual, chance = y == chances.argmax(axis=1), chances.max(axis=1)
    band = np.searchsorted(np.linspace(0, 1, CALIBRATION_BANDS + 1)[1:-1], chance)
    mass, predicted, observed = (np.bincount(band, weights * each) for each in (1, chance, actual))
    used = mass > 0
    means = {"predicted": predicted[used] / mass[used], "observed": observed[used] / mass[used]}
    return pd.DataFrame(means).assign(share=mass[used] / mass.sum())


def worst_rows(record: Record) -> pd.DataFrame:
    """The table rows predicted worst, each once. Several targets are judged in their own spreads."""
    y, misses = truth(record), residuals(record)
    spread = y.std(axis=0)
    badness = np.abs(misses) / np.where(spread > 0, spread, 1)
    worst_target = badness.argmax(axis=1)
    rows = record.oof["row"].to_numpy()
    candidates = pd.Series(badness.max(axis=1)).nlargest(WORST_ROWS * record.summary["settings"]["repeats"]).index
    cells = candidates.to_numpy(), worst_target[candidates]
    table = {
        "row": rows[candidates],
        "target": np.array(record.target.names, dtype=object)[cells[1]],
        "truth": y[cells],
        "prediction": values(record)[cells],
        "residual": misses[cells],
    }
    return pd.DataFrame(table).drop_duplicates("row").head(WORST_ROWS)


def importance(record: Record) -> pd.DataFrame:
    """Each column's `mean` and `std` over the folds of the rise in error when shuffled, greatest first."""
    rises = record.importance.astype({"increase": float}).groupby("column", sort=False)["increase"]
    return rises.agg(["mean", "std"]).sort_values("mean", ascending=False, kind="stable")
