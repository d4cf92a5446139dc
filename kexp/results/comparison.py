"""Runs ranked by their cross-validated error, and which differences are beyond noise."""

import html
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kexp.errors import InputError, listed
from kexp.results.paired import Difference, overlap, paired_difference
from kexp.results.record import Record

ERRORS = ("mae", "rmse", "log_loss")
BEST, WORSE, CANNOT_TELL, NOT_PAIRED = "best", "worse", "cannot tell", "not paired"
ASPECTS = ("data", "target", "row weights", "folds")
# `jobs` changes no result, and hyperparameters are shown one by one, as they were used.
NOT_COMPARED = ("jobs", "hyperparameters")


@dataclass(frozen=True, eq=False)
class Comparison:
    """`table` has a row for each run, best first, and `differences` a column.

    The table holds the `mean` and `std` over folds of the `metric`, the `difference` from the best, its
    interval (`lower`, `upper`) and `p`, both corrected for the number of `pairs`, and a `verdict`.
    """

    metric: str
    table: pd.DataFrame
    pairs: int
    differences: pd.DataFrame
    notes: list[str]
    records: Mapping[str, Record]

    @property
    def monitor(self) -> str:
        """The history column to overlay: a run's monitor that all of them have, or else the loss."""
        records = self.records.values()
        monitors = (record.summary["monitor"] for record in records)
        return next((name for name in monitors if all(name in each.history for each in records)), "val_loss")

    def _repr_html_(self) -> str:
        filled = [table for table in (self.table, self.differences) if len(table)]
        tables = [table.to_html(na_rep="", float_format="{:.4g}".format) for table in filled]
        notes = [f"<p>{html.escape(note)}</p>" for note in self.notes]
        title = f"<p>Ranked by cross-validated {self.metric}, lowest first</p>"
        # These classes keep a notebook from typesetting whatever lies between dollar signs.
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', title, *tables, *notes, "</div>"])


def compare(records: Mapping[str, Record]) -> Comparison:
    """Rank named runs. Their test scores play no part."""
    if len(records) < 2:
        raise InputError(f"found {len(records)} run to compare; expected two or more. kexp ls lists them.")
    metric = _shared_metric(records)
    ranked = dict(sorted(records.items(), key=lambda item: item[1].fold_errors(metric).mean()))
    # The best is picked after the fact, so every pair that could have been tested counts, not just its own.
    pairs = sum(math.comb(size, 2) for size in Counter(map(_footing, records.values())).values())
    best = next(iter(ranked.values()))
    rows = [_row(record, best, metric, pairs) for record in ranked.values()]
    table = pd.DataFrame(rows, index=pd.Index(list(ranked), name="run"))
    table.loc[table.index[0], ["lower", "upper", "p", "verdict"]] = np.nan, np.nan, np.nan, BEST
    return Comparison(metric, table, pairs, _differences(ranked), list(_notes(ranked, table)), ranked)


def _shared_metric(records: Mapping[str, Record]) -> str:
    """The metric that most of the runs were ranked by, of those that all of them have."""
    summaries = [record.summary for record in records.values()]
    shared = [name for name in ERRORS if all(name in summary["cv"] for summary in summaries)]
    if not shared:
        kinds = [f"{name} is {record.summary['kind']}" for name, record in records.items()]
        raise InputError(f"these runs share no score ({listed(kinds)}); expected all regressions or all classifiers.")
    return max(shared, key=[summary["metric"] for summary in summaries].count)


def _footing(record: Record) -> tuple[Hashable, ...]:
    """What runs must share for their folds to pair up, in the order of `ASPECTS`."""
    summary = record.summary
    folds = summary["data"]["folds_sha256"], len(summary["folds"])
    return summary["data"]["sha256"], record.target.names, summary["settings"]["weight"], folds


def _row(record: Record, best: Record, metric: str, pairs: int) -> dict[str, Any]:
    errors, least = record.fold_errors(metric), best.fold_errors(metric)
    if _footing(record) == _footing(best):
        gap = paired_difference(errors - least, overlap(best.summary["folds"]), pairs)
        verdict = WORSE if gap.beyond_noise else CANNOT_TELL
    else:
        gap, verdict = Difference(errors.mean() - least.mean()), NOT_PAIRED
    spread = {"mean": errors.mean(), "std": errors.std(ddof=1) if len(errors) > 1 else np.nan}
    return spread | {"difference": gap.mean, "lower": gap.lower, "upper": gap.upper, "p": gap.p, "verdict": verdict}


def _differences(records: Mapping[str, Record]) -> pd.DataFrame:
    """The settings and hyperparameters on which the runs do not all agree."""
    recipes = {name: _recipe(record.summary) for name, record in records.items()}
    names = dict.fromkeys(name for recipe in recipes.values() for name in recipe)
    values = {name: [recipe.get(name) for recipe in recipes.values()] for name in names}
    differing = {name: row for name, row in values.items() if any(value != row[0] for value in row)}
    return pd.DataFrame(list(differing.values()), index=list(differing), columns=list(records), dtype=object)


def _recipe(summary: Mapping[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in summary["settings"].items() if name not in NOT_COMPARED}
    model = {name: summary["model"][name] for name in ("optimizer", "loss", "parameters")}
    recipe = {"task": summary["task"], "data": summary["data"]["source"]} | settings | model
    own = summary["hyperparameters"]
    return recipe | {f"{name} (hp)" if name in recipe else name: value for name, value in own.items()}


def _notes(records: Mapping[str, Record], table: pd.DataFrame) -> Iterator[str]:
    best = next(iter(records.values()))
    for name in table.index[table["verdict"] == NOT_PAIRED]:
        aspects = zip(ASPECTS, _footing(records[name]), _footing(best), strict=True)
        reason = next(aspect for aspect, own, other in aspects if own != other)
        advice = "Match --folds, --repeats, --test-size and --split-seed."
        caution = advice if reason == ASPECTS[-1] else "Their scores may not be comparable at all."
        yield f"{name} does not share the best run's {reason}, so it has no paired test. {caution}"
    if (table["verdict"] == CANNOT_TELL).any():
        more = max(5, 2 * best.summary["settings"]["repeats"])
        remedy = "more --folds" if best.summary["settings"]["time"] else f"--repeats {more}"
        yield f'"Cannot tell" means too little evidence: run each again with {remedy}.'
    for name, record in records.items():
        if "trial" in record.summary:
            yield f"{name} won a sweep on these folds, so its CV score is optimistic; the test ignores that."
        if record.summary["data"]["simulated"]:
            yield f"{name} ran on a simulated table, {record.summary['data']['source']}."
