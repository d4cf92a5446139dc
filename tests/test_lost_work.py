"""Full disks, kills, damaged folders and other systems: one clear error, and what was finished stays whole."""

import errno
import io
import itertools
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kexp
from kexp import datasets
from kexp.crossval.unfinished import FoldStore
from kexp.io.folders import claimed_for_run, find_run, mark_latest, read_json, write_json
from kexp.io.writing import print_table, write_table
from kexp.report import page, plots
from kexp.results.listing import list_runs
from kexp.scaffold import write_experiment
from kexp.sweep import redraw
from kexp.training.recorder import Trained
from kexp.training.saving import save_model
from kexp.training.trainer import Member
from kexp.tuning.journal import Journal

STORED = Path(__file__).parent / "stored"
ROWS = STORED / "format_1.csv"
FOLD = Member("fold 1", {}, seed=0, epochs=1, folder=Path("fold_1"))
TRAINED = Trained({"loss": [1.0]}, [], {1: [np.ones(2)]}, [np.ones(2)], [np.ones(2)])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The stored sweep, as this version writes it."""
    folder = shutil.copytree(STORED / "format_1", tmp_path_factory.mktemp("original") / "sweep")
    sweep = kexp.load_sweep(folder)
    sweep.best.write_into(folder / "best")
    sweep.finish()
    return sweep


@pytest.fixture
def sweep(original, tmp_path):
    return shutil.copytree(original.folder, tmp_path / "sweep")


@pytest.fixture
def quick_pages(original, monkeypatch):
    monkeypatch.setattr(page, "_run_plots", lambda record: {})
    monkeypatch.setattr(page, "_images", lambda figures: {"curve": b"new"})
    monkeypatch.setattr(page, "_render", lambda *_, **__: "new")


def refuse(code):
    def refusing(*_, **__):
        raise OSError(code, os.strerror(code))

    return refusing


def at_write(monkeypatch, number, action):
    """Every file is synced once, just before it takes its place."""
    writes = itertools.count(1)
    monkeypatch.setattr(os, "fsync", lambda _: action() if next(writes) == number else None)


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != ".lock")
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def status(folder):
    return [row["status"] for row in list_runs(folder)]


def keep_lines(file, lines):
    file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[:lines]))


def use_everything(folder):
    loaded = kexp.load_sweep(folder)
    return loaded.history(1), loaded.best.predict(ROWS)


def journal_of(folder):
    with (STORED / "format_1" / "journal.jsonl").open() as file:
        return Journal(folder, json.loads(file.readline())["identity"])


@pytest.mark.usefixtures("quick_pages")
@pytest.mark.parametrize("kind", ["run", "sweep"])
def test_a_save_killed_at_any_write_is_not_taken_for_whole_and_can_be_repeated(original, kind, tmp_path, monkeypatch):
    result, load = (original.best, kexp.load) if kind == "run" else (original, kexp.load_sweep)
    moments = []

    def snapshot(_):
        moments.append(shutil.copytree(tmp_path / "whole", tmp_path / str(len(moments))))

    monkeypatch.setattr(os, "fsync", snapshot)
    result.save(tmp_path / "whole")
    monkeypatch.setattr(os, "fsync", lambda _: None)
    assert len(moments) == len(contents(tmp_path / "whole"))
    for killed in moments:
        with pytest.raises(kexp.InputError, match="not a finished"):
            load(killed)
        assert status(killed) == ["unfinished"]
        result.save(killed)
        assert contents(killed).keys() == contents(tmp_path / "whole").keys()
        assert load(killed).summary == result.summary


@pytest.mark.usefixtures("quick_pages")
@pytest.mark.parametrize("write", range(1, 10))
def test_a_full_disk_at_any_write_is_named_unless_it_cost_only_the_page(original, write, tmp_path, monkeypatch, capsys):
    at_write(monkeypatch, write, refuse(errno.ENOSPC))
    if write in (7, 8):
        original.best.save(tmp_path)
        assert "kexp report" in capsys.readouterr().err
    else:
        with pytest.raises(OSError, match=r"^cannot write .*: No space left on device. Free some"):
            original.best.save(tmp_path)
        assert not (tmp_path / "summary.json").exists()
        assert not list(tmp_path.rglob("*.draft"))
        original.best.save(tmp_path)
    assert kexp.load(tmp_path).oof.equals(original.best.oof)


def test_a_plot_that_fails_costs_no_result(original, sweep, tmp_path, monkeypatch, capsys):
    for name in ("curve", "progress"):
        monkeypatch.setattr(plots, name, lambda *_: 1 / 0)
    original.best.save(tmp_path / "run")
    loaded = kexp.load_sweep(sweep)
    (sweep / "sweep.json").unlink()
    loaded.finish()
    assert capsys.readouterr().err.count("division by zero") == 2
    assert status(tmp_path) == ["done", "done"]


def test_a_model_that_does_not_fit_on_the_disk_is_not_taken_for_one_that_keras_cannot_save(original, tmp_path):
    resource, model = pytest.importorskip("resource"), original.best.models[0]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"^cannot write .*model\.keras"):
            save_model(model, tmp_path / "model.keras")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not contents(tmp_path)


@pytest.mark.usefixtures("quick_pages")
@pytest.mark.parametrize(("code", "error"), [(errno.ENOSPC, OSError), (errno.EROFS, kexp.InputError)])
def test_a_refused_write_leaves_what_was_there(sweep, code, error, monkeypatch):
    before, frame = contents(sweep), pd.DataFrame({"x": [1]})
    monkeypatch.setattr(os, "fsync", refuse(code))
    for write in (
        lambda: redraw(sweep),
        lambda: write_table(frame, sweep / "trials.csv"),
        lambda: write_table(frame, sweep / "new.parquet"),
        lambda: write_experiment(str(sweep / "mine.py"), ROWS, "answer"),
    ):
        with pytest.raises(error, match=f"^cannot write .*: {os.strerror(code)}"):
            write()
    assert contents(sweep) == before


def test_a_read_only_place_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "mkdir", refuse(errno.EACCES))
    with pytest.raises(kexp.InputError, match=r"cannot write .*run: Permission denied"):
        kexp.Task(lambda: pytest.fail("the table was read")).cross_validate(tmp_path / "run")


TABLES = ["trials.csv", "histories/trial_1.csv", *(f"best/{n}.csv" for n in ("history", "oof", "test", "importance"))]
SUMMARIES = ["sweep.json", "best/summary.json", "best/model/predictor.json"]
DAMAGE = {
    "missing": Path.unlink,
    "empty": lambda file: file.write_bytes(b""),
    "first line only": lambda file: keep_lines(file, 1),
    "last line lost": lambda file: keep_lines(file, -1),
    "last digits lost": lambda file: file.write_bytes(file.read_bytes()[:-3]),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", [*TABLES, *SUMMARIES, "best/model/model_1.keras"])
def test_a_damaged_file_is_named_and_never_read_as_a_smaller_result(sweep, name, damage):
    DAMAGE[damage](sweep / name)
    with pytest.raises(kexp.InputError, match=Path(name).name):
        use_everything(sweep)
    assert "model" in name or status(sweep) != ["done"]


@pytest.mark.parametrize("name", [*SUMMARIES, "journal.jsonl"])
@pytest.mark.parametrize(("stored", "message"), [(1, "is missing or damaged"), (2, "has format 2.*Upgrade kexp")])
def test_a_file_of_another_shape_is_named_and_left_alone(sweep, name, stored, message):
    (sweep / name).write_text(f'{{"format": {stored}}}\n')
    before = contents(sweep)
    with pytest.raises(kexp.InputError, match=f"{Path(name).name} {message}"):
        journal_of(sweep) if name == "journal.jsonl" else use_everything(sweep)
    assert contents(sweep) == before


def test_a_newer_run_is_not_listed_as_damaged(tmp_path):
    write_json(tmp_path / "summary.json", {"format": 2})
    assert status(tmp_path) == ["newer format"]


def test_tables_with_windows_line_ends_still_open(original, sweep):
    for name in TABLES:
        (sweep / name).write_bytes((sweep / name).read_bytes().replace(b"\n", b"\r\n"))
    assert kexp.load_sweep(sweep).best.oof.equals(original.best.oof)


@pytest.mark.parametrize("lines", range(5))
def test_a_journal_that_has_lost_results_does_not_start_again_over_them(sweep, lines):
    keep_lines(sweep / "journal.jsonl", lines)
    before = contents(sweep)
    with pytest.raises(kexp.InputError, match=r"journal\.jsonl is missing or damaged"):
        journal_of(sweep)
    assert contents(sweep) == before


def test_a_line_that_could_not_be_written_does_not_spoil_the_journal(sweep):
    journal = journal_of(sweep)
    with (sweep / "journal.jsonl").open("a") as file:
        file.write('{"trial": 3, "result": {"status": "do')
    journal.paused(99.0)
    again = journal_of(sweep)
    assert (again.clock, again.winner) == (99.0, 2)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_a_damaged_fold_is_trained_again(tmp_path, share):
    with claimed_for_run(tmp_path):
        store, file = FoldStore.open(tmp_path, {}), tmp_path / "unfinished" / "fold_1.npz"
        store.save(FOLD, TRAINED)
        assert store.load(FOLD).history == TRAINED.history
        os.truncate(file, int(share * file.stat().st_size))
        assert store.load(FOLD) is None


def test_a_save_takes_the_place_of_no_other_work(original, tmp_path):
    with claimed_for_run(tmp_path):
        FoldStore.open(tmp_path, {}).save(FOLD, TRAINED)
        with pytest.raises(kexp.InputError, match="another kexp is writing"):
            original.best.save(tmp_path)
    before = contents(tmp_path)
    for result in (original, original.best):
        with pytest.raises(kexp.InputError, match="folds of an unfinished run"):
            result.save(tmp_path)
    assert contents(tmp_path) == before


def test_a_run_that_ends_just_as_another_takes_the_lock_is_not_overwritten(original, tmp_path, monkeypatch):
    import filelock

    acquire = filelock.FileLock.acquire
    finish_then_acquire = lambda lock: ((tmp_path / "summary.json").write_text("first"), acquire(lock))  # noqa: E731
    monkeypatch.setattr(filelock.FileLock, "acquire", finish_then_acquire)
    with pytest.raises(kexp.InputError, match="never overwritten"):
        original.best.save(tmp_path)
    assert contents(tmp_path) == {"summary.json": b"first"}


def test_a_loaded_winner_never_predicts_with_its_successors_model(sweep):
    winner = kexp.load(sweep)
    write_json(sweep / "best" / "summary.json", winner.summary | {"trial": 3})
    with pytest.raises(kexp.InputError, match="changed since it was loaded"):
        winner.predict(ROWS)


@pytest.mark.parametrize("system", ["any", "no links", "no renaming over a link"])
def test_latest_leads_to_the_newest_run_on_any_system(sweep, tmp_path, monkeypatch, system):
    replace, latest = Path.replace, tmp_path / "latest"
    mark_latest(shutil.copytree(sweep, tmp_path / "older"))
    if system == "no links":
        monkeypatch.setattr(Path, "symlink_to", refuse(errno.EPERM))
    if system != "any":
        monkeypatch.setattr(Path, "replace", lambda a, b: (refuse(errno.EACCES) if b.is_symlink() else replace)(a, b))
    mark_latest(sweep)
    mark_latest(latest)  # as after `kexp tune --out runs/name/latest`
    assert find_run(latest).resolve() == sweep / "best"
    assert sorted(file.name for file in tmp_path.iterdir()) == ["latest", "older", "sweep"]


def test_printed_predictions_keep_their_labels_on_an_ascii_console(monkeypatch):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "ascii", errors="replace"))
    print_table([pd.DataFrame({"prediction": ["猫", "犬"]})])
    assert console.buffer.getvalue().decode() == "prediction\n猫\n犬\n"


def test_a_file_name_that_the_locale_cannot_decode_is_stored(tmp_path):
    summary = {"format": 1, "command": b"kexp run caf\xe9.csv".decode("ascii", "surrogateescape")}
    write_json(tmp_path / "summary.json", summary)
    assert read_json(tmp_path / "summary.json") == summary


def test_the_cache_needs_no_home(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "file" / name)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert datasets._cache_folder().parent == tmp_path


def test_a_table_written_again_keeps_its_permissions_and_its_link(tmp_path):
    private, link = tmp_path / "private.csv", tmp_path / "link.csv"
    private.touch(0o600)
    link.symlink_to(private)
    mode = private.stat().st_mode
    write_table(pd.DataFrame({"x": [1]}), link)
    assert (private.read_text(), private.stat().st_mode) == ("x\n1\n", mode)


def test_a_folder_name_that_the_locale_cannot_decode_is_compared(original, monkeypatch):
    monkeypatch.setattr("kexp.run.load", lambda path: original.best)
    assert set(kexp.compare("caf\udce9", "other").table.index) == {"caf\ufffd", "other"}
