import pytest

import kexp
from kexp.io.folders import SUMMARY, mark_latest, write_json
from kexp.results import record as records
from tests.report.records import make_record


def store(folder, seed=0):
    record = make_record(seed=seed)
    folder.mkdir(exist_ok=True)
    write_json(folder / SUMMARY, record.summary | {"rows": {"test": 0}, "sizes": records.write_tables(record, folder)})
    return folder


@pytest.fixture
def large(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "LARGE", 0)
    return store(tmp_path)


def test_a_large_table_is_parsed_once_and_only_when_used(large, monkeypatch):
    parsed, read = [], records.read_written
    monkeypatch.setattr(records, "read_written", lambda file, text: parsed.append(file.name) or read(file, text))
    run = kexp.load(large)
    kexp.compare(run, large)
    run.summary["task"] = "renamed"
    assert not parsed
    assert run.oof.row.tolist() == run.oof["row"].tolist() == make_record().oof.row.tolist()
    assert parsed == ["oof.csv"]


def test_a_large_table_that_was_cut_short_is_named_on_loading(large):
    (large / "oof.csv").write_text("row\n")
    with pytest.raises(kexp.InputError, match=r"oof\.csv is missing or damaged"):
        kexp.load(large)


def test_a_loaded_run_never_shows_its_successors_table(large):
    run = kexp.load(large)
    store(large, seed=1)
    with pytest.raises(kexp.InputError, match="changed since it was loaded"):
        len(run.oof)


def test_the_newest_run_is_not_compared_again_as_latest(tmp_path):
    store(tmp_path / "1")
    mark_latest(store(tmp_path / "2"))
    comparison = kexp.compare(*sorted(tmp_path.iterdir()))
    assert (len(comparison.table), comparison.pairs) == (2, 1)
