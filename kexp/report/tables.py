"""The tables of a run."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from kexp.report.sheet import Sheet
from kexp.report.text import count, number, score_name, setting, share, typical, with_spread
from kexp.report.wording import baseline_name
from kexp.results import diagnostics
from kexp.results.comparison import ERRORS
from kexp.results.record import Record


def folds(record: Record, most: int | None = None) -> Sheet:
    """Each fold's best and final value. Of more than `most` folds, the two at either extreme."""
    summary = record.summary
    spread, like = summary["fold_spread"], summary["fold_spread"]["best"]["mean"]
    repeated = summary["settings"]["repeats"] > 1

    def row(fold: Mapping[str, Any]) -> list[str]:
        name = f"{fold['repeat']}.{fold['fold']}" if repeated else str(fold["fold"])
        values = number(fold["best"], like), f"{fold['best_epoch']:,}", number(fold["final"], like)
        return [name, *values, "stalled" if fold["stalled"] else ""]

    rows = [row(fold) for fold in summary["folds"]]
    if most and len(rows) > most:
        order = record.folds["best"].sort_values(ascending=summary["mode"] == "min").index
        ranked = [rows[position] for position in order]
        rows = [*ranked[:2], [f"… {len(rows) - 4} more", "", "", "", ""], *ranked[-2:]]
    epoch = with_spread(spread["best_epoch"], like=1000)
    rows.append(["mean ± sd", with_spread(spread["best"]), epoch, with_spread(spread["final"], like), ""])
    header = ["repeat.fold" if repeated else "fold", f"best {summary['monitor']}", "at epoch", "final", ""]
    return Sheet(header, rows, words=(0, 4))


def scores(record: Record, names: Sequence[str]) -> Sheet:
    """A row for the cross-validation, the test and each baseline; a column for each named score."""
    summary = record.summary
    others = {"test": summary["test"]} if summary["test"] else {}
    others |= {baseline_name(name): means for name, means in summary["baselines"].items()}

    def column(name: str) -> list[str]:
        # An error gets the decimals that its size needs; a share or R² always gets four.
        like = summary["cv"][name]["mean"] if name.startswith(ERRORS) else 0.5
        cells = [number(means.get(name), like) for means in others.values()]
        return [with_spread(summary["cv"][name], like), *cells]

    rows = list(zip(["CV mean ± sd", *others], *map(column, names), strict=True))
    return Sheet(["", *map(score_name, names)], rows, strong=(0,))


def all_scores(record: Record) -> Sheet:
    """Every score, a row for each."""
    header, *rows = zip(*scores(record, list(record.summary["cv"])).lines, strict=True)
    return Sheet(header, rows)


def classes(scores: pd.DataFrame) -> Sheet:
    rows = [
        [str(label), share(precision), share(recall), share(f1), count(size)]
        for label, precision, recall, f1, size in scores.itertuples()
    ]
    return Sheet(["", "precision", "recall", "F1", "rows"], rows)


def thresholds(record: Record) -> Sheet:
    table = diagnostics.thresholds(record)
    rows = [[setting(cut), *map(share, rates)] for cut, *rates in table.itertuples()]
    own = list(table.index).index(record.summary["threshold"])
    return Sheet(["threshold", *map(score_name, table.columns)], rows, strong=(own,))


def worst_rows(record: Record) -> Sheet:
    table = diagnostics.worst_rows(record)
    like = {target: typical(rows["prediction"]) for target, rows in table.groupby("target")}
    rows = [
        [f"{row:,}", target, *(number(value, like[target]) for value in values)]
        for row, target, *values in table.itertuples(index=False)
    ]
    return Sheet(list(table.columns), rows, words=(1,))


def layers(record: Record) -> Sheet:
    rows = [
        [layer["name"], layer["type"], setting(layer["shape"]), f"{layer['parameters']:,}"]
        for layer in record.summary["model"]["layers"]
    ]
    return Sheet(["layer", "type", "output", "parameters"], rows, words=(0, 1))


def columns(record: Record) -> Sheet:
    """Each column's treatment, and its importance if it was a feature."""
    rises = diagnostics.importance(record)
    like = rises["mean"].abs().max()
    shown = {name: with_spread({"mean": mean, "std": std}, like) for name, mean, std in rises.itertuples()}
    rows = [
        [column["name"], column["kind"], column["role"], shown.get(column["name"], ""), column["reason"] or ""]
        for column in record.summary["columns"]
    ]
    return Sheet(["column", "kind", "role", "importance", "why"], rows, words=(0, 1, 2, 4))
