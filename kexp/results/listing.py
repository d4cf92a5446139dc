"""The runs and sweeps under a folder. Nothing slow to import belongs here."""

import os
from pathlib import Path
from typing import Any

from kexp.errors import InputError
from kexp.results.folder import JOURNAL, SUMMARY, SWEEP, UNFINISHED, read_json

UNKNOWN = dict.fromkeys(("task", "created", "metric", "mean", "std")) | {"simulated": False}


def list_runs(root: Path) -> list[dict[str, Any]]:
    """Oldest first: each one's `path`, `status`, `sweep`, and what its summary says of the run or winner.

    The status is `done`, `unfinished` or `damaged`. Links, such as `latest`, are not followed.
    """
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file; expected a folder of runs, such as runs.")
    rows = []
    for folder, folders, files in os.walk(root):
        sweep = SWEEP in files
        if sweep or SUMMARY in files or UNFINISHED in folders or JOURNAL in files:
            summary = Path(folder, "best" if sweep else "", SUMMARY)
            rows.append({"path": folder, "sweep": sweep or JOURNAL in files} | _described(summary))
            folders.clear()
    return sorted(rows, key=lambda row: (row["created"] or "", row["path"]))


def _described(path: Path) -> dict[str, Any]:
    try:
        if not path.exists():
            return UNKNOWN | {"status": "unfinished"}
        summary = read_json(path)
        score = summary["cv"][summary["metric"]]
        return {
            **{name: str(summary[name]) for name in ("task", "created", "metric")},
            **{name: None if score[name] is None else float(score[name]) for name in ("mean", "std")},
            "simulated": bool(summary["data"]["simulated"]),
            "status": "done",
        }
    except (OSError, ValueError, LookupError, TypeError):
        return UNKNOWN | {"status": "damaged"}
