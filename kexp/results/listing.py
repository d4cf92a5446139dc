"""The runs and sweeps under a folder. Nothing slow to import belongs here."""

import os
from pathlib import Path
from typing import Any

from kexp.errors import InputError
from kexp.io.folders import BEST, JOURNAL, SUMMARY, SWEEP, UNFINISHED, NewerFormat, check_size, read_json

UNKNOWN = dict.fromkeys(("task", "created", "metric", "mean", "std")) | {"simulated": False}


def list_runs(root: Path) -> list[dict[str, Any]]:
    """Oldest first: each one's `path`, `status`, `sweep`, and what its summary says of the run or winner.

    The status is `done`, `unfinished`, `damaged` or `newer format`. Links, such as `latest`, are not followed.
    """
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file; expected a folder of runs, such as runs.")
    rows = []
    for folder, folders, files in os.walk(root):
        sweep, finished = SWEEP in files or JOURNAL in files, SWEEP in files or SUMMARY in files
        if sweep or finished or UNFINISHED in folders:
            described = _described(Path(folder), sweep) if finished else UNKNOWN | {"status": "unfinished"}
            rows.append({"path": folder, "sweep": sweep} | described)
            folders.clear()
    return sorted(rows, key=lambda row: (row["created"] or "", row["path"]))


def _described(folder: Path, sweep: bool) -> dict[str, Any]:
    try:
        if sweep:
            _verified(folder / SWEEP)
        summary = _verified(folder / BEST / SUMMARY if sweep else folder / SUMMARY)
        score = summary["cv"][summary["metric"]]
        return {
            **{name: str(summary[name]) for name in ("task", "created", "metric")},
            **{name: None if score[name] is None else float(score[name]) for name in ("mean", "std")},
            "simulated": bool(summary["data"]["simulated"]),
            "status": "done",
        }
    except NewerFormat:
        return UNKNOWN | {"status": "newer format"}
    except (ValueError, LookupError, TypeError):
        return UNKNOWN | {"status": "damaged"}


def _verified(path: Path) -> dict[str, Any]:
    """A summary whose tables are all there."""
    summary = read_json(path)
    for name in summary.get("sizes", ()):
        check_size(path.parent, path.parent / name, summary)
    return summary
