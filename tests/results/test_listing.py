import json
from pathlib import Path

import pytest

from kexp.errors import InputError
from kexp.io.folders import mark_latest
from kexp.results.listing import list_runs
from tests.report.records import make_record


def store(folder, **changes):
    folder.mkdir(parents=True)
    (folder / "summary.json").write_text(json.dumps(make_record().summary | changes))
    return folder


def test_runs_are_listed_once_each_and_oldest_first(tmp_path):
    store(tmp_path / "z" / "old", created="2026-01-01T00:00:00")
    mark_latest(store(tmp_path / "a" / "new", created="2026-02-01T00:00:00"))
    rows = list_runs(tmp_path)
    assert [Path(row["path"]).name for row in rows] == ["old", "new"]
    assert rows[0]["mean"] == make_record().summary["cv"]["mae"]["mean"]


def test_a_sweep_is_one_line_with_its_winners_score(tmp_path):
    store(tmp_path / "sweep" / "best")
    store(tmp_path / "sweep" / "an earlier best")
    (tmp_path / "sweep" / "sweep.json").write_text('{"format": 1}')
    (row,) = list_runs(tmp_path)
    assert (row["path"], row["sweep"], row["status"]) == (str(tmp_path / "sweep"), True, "done")


def test_interrupted_runs_and_sweeps_are_unfinished(tmp_path):
    (tmp_path / "run" / "unfinished").mkdir(parents=True)
    (tmp_path / "sweep").mkdir()
    (tmp_path / "sweep" / "journal.jsonl").touch()
    found = [(row["sweep"], row["status"]) for row in list_runs(tmp_path)]
    assert found == [(False, "unfinished"), (True, "unfinished")]


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff", b'{"format": 1}', b'{"format": 1, "cv": 3, "metric": 1}'])
def test_a_damaged_run_does_not_hide_the_others(tmp_path, content):
    store(tmp_path / "whole")
    (store(tmp_path / "broken") / "summary.json").write_bytes(content)
    assert [row["status"] for row in list_runs(tmp_path)] == ["damaged", "done"]


def test_a_missing_folder_has_no_runs_and_a_file_is_refused(tmp_path):
    assert list_runs(tmp_path / "runs") == []
    with pytest.raises(InputError, match="expected a folder"):
        list_runs(store(tmp_path / "run") / "summary.json")
