"""What a sweep's trials show: their ranking, the gain over the defaults, and the progress over time."""

import re
from typing import Any

import pandas as pd

from kexp.results.sweep_record import SweepRecord

WIDTH_NAMES = re.compile(r"width|unit|neuron|node|hidden(?!_?layers)|filters", re.IGNORECASE)
RATE_NAMES = re.compile(r"learn.*rate|(?<![a-z])lr(?![a-z])|^rate$", re.IGNORECASE)


def contenders(sweep: SweepRecord) -> pd.DataFrame:
    """The trials that ran in full, best first. No other trial's score is comparable with theirs."""
    trials = sweep.trials
    epochs: int = sweep.summary["epochs"]
    full = trials[(trials["status"] == "done") & (trials["epochs"] >= epochs)]
    return full.sort_values(["score", "trial"], ascending=[sweep.summary["mode"] == "min", True])


def cut_short(sweep: SweepRecord) -> pd.DataFrame:
    """The trials that were pruned or given fewer epochs."""
    trials = sweep.trials.drop(contenders(sweep).index)
    return trials[trials["status"] != "failed"]


def trial(sweep: SweepRecord, number: int) -> dict[Any, Any]:
    return sweep.trials[sweep.trials["trial"] == number].to_dict("records")[0]


def used(sweep: SweepRecord, number: int) -> dict[str, Any]:
    """The hyperparameters that a trial's builder asked for."""
    values = trial(sweep, number)
    return {name: values[name] for name in sweep.summary["space"] if pd.notna(values[name])}


def default_score(sweep: SweepRecord) -> float | None:
    """The score of the builder's defaults, if they were tried in full."""
    full = contenders(sweep)
    scores = full["score"][full["trial"] == sweep.summary["default_trial"]]
    return float(scores.iloc[0]) if len(scores) else None


def best_so_far(sweep: SweepRecord) -> "pd.Series[float]":
    """The best score yet, indexed by the second at which each full trial ended."""
    scores = contenders(sweep).set_index("finished")["score"].sort_index(kind="stable")
    return scores.cummin() if sweep.summary["mode"] == "min" else scores.cummax()


def telling_range(sweep: SweepRecord) -> tuple[float, float]:
    """The range of scores worth plotting: a few terrible trials would squash all the others together."""
    sign = 1 if sweep.summary["mode"] == "min" else -1
    costs = sign * sweep.trials["score"].dropna()
    best = costs.min()
    limit = max(best + 4 * (costs.median() - best), sign * trial(sweep, sweep.summary["winner"])["score"])
    if (default := default_score(sweep)) is not None:
        limit = max(limit, sign * default)
    low, high = sorted((sign * best, sign * costs[costs <= limit].max()))
    return low, high


def failures(sweep: SweepRecord) -> dict[str, list[int]]:
    """The failed trials' numbers under each reason, the commonest reason first."""
    failed = sweep.trials[sweep.trials["status"] == "failed"]
    numbers = {str(why): list(rows["trial"]) for why, rows in failed.groupby(failed["reason"].fillna(""))}
    return dict(sorted(numbers.items(), key=lambda item: -len(item[1])))


def varied(sweep: SweepRecord) -> list[str]:
    """The hyperparameters that took more than one value."""
    scored = sweep.trials[sweep.trials["status"] != "failed"]
    return [name for name in sweep.summary["space"] if scored[name].nunique() > 1]


def widths_and_rate(sweep: SweepRecord) -> tuple[list[str], str] | None:
    """The hyperparameters named like a layer's width, and the one named like a learning rate."""
    numeric = [name for name in varied(sweep) if is_numeric(sweep.trials[name])]
    widths = [name for name in numeric if WIDTH_NAMES.search(name) and (sweep.trials[name].min() >= 1)]
    rate = next((name for name in numeric if RATE_NAMES.search(name)), None)
    return (widths, rate) if widths and rate else None


def is_numeric(values: "pd.Series[Any]") -> bool:
    return values.dropna().infer_objects().dtype.kind in "iuf"
