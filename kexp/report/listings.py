"""The tables of `kexp inspect` and `kexp ls`. Nothing slow to import belongs here."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Group, RenderableType

from kexp.report.sheet import Sheet, line
from kexp.report.text import counted, defined, number, score_name, shorten, with_spread


def columns_table(description: Mapping[str, Any]) -> RenderableType:
    """A table's columns: each one's kind and range, and why it was taken for that kind."""
    columns = description["columns"]
    rows = [
        [
            shorten(column["name"], 22),
            column["kind"],
            f"{column['missing']:,}",
            f"{column['distinct']:,}",
            *(_statistic(column.get(name)) for name in ("mean", "min", "max")),
        ]
        for column in columns
    ]
    sheet = Sheet(["column", "kind", "missing", "distinct", "mean", "min", "max"], rows, words=(0, 1))
    title = line(f"{counted(description['rows'], 'row')}, {counted(len(columns), 'column')}", "bold")
    reasons = [[shorten(column["name"], 22), column["reason"]] for column in columns]
    parts: list[RenderableType] = [title, "", sheet, "", Sheet(["column", "why that kind"], reasons, words=(0, 1))]
    if notes := description["notes"]:
        parts += ["", *(line(f"note: {note}") for note in notes)]
    return Group(*parts)


def _statistic(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) < 1e10 and value == round(value) else number(value)


def runs_table(rows: Sequence[Mapping[str, Any]]) -> RenderableType:
    """The rows of `list_runs`, one line each."""
    if not rows:
        return line("No runs yet. Start one with kexp run.")
    cells = [[row["path"], shorten(row["task"] or "", 16), *_score(row), _remarks(row)] for row in rows]
    return Sheet(["run", "task", "", "CV ± sd", ""], cells, words=(0, 1, 2, 4))


def _score(row: Mapping[str, Any]) -> tuple[str, str]:
    return (score_name(row["metric"]), with_spread(row)) if defined(row["mean"]) else ("", "")


def _remarks(row: Mapping[str, Any]) -> str:
    remarks = {"sweep": row["sweep"], row["status"]: row["status"] != "done", "simulated": row["simulated"]}
    return ", ".join(remark for remark, applies in remarks.items() if applies)
