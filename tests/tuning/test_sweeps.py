"""Whole sweeps, with real worker processes."""

import os
import signal
import subprocess

import numpy as np
import pandas as pd
import psutil
import pytest

import kexp
from tests.tasks import KEXP, builder, run_command, table, task, wait_for

EXPERIMENT = """
import keras
import kexp
from beside import UNITS

def build(hp):
    model = keras.Sequential([keras.layers.Dense(UNITS)])
    model.compile(keras.optimizers.Adam(hp.Float("rate", 1e-3, 0.3, sampling="log")), "mse", metrics=["mae"])
    return model

task = kexp.Task("table.csv", target="amount", build=build, folds=3, epochs=10, baselines=False)
"""


def test_a_killed_sweep_ends_as_an_undisturbed_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table()[["a", "b", "amount"]].to_csv("table.csv", index=False)
    (tmp_path / "linear.py").write_text(EXPERIMENT)
    (tmp_path / "beside.py").write_text("UNITS = 1")
    monkeypatch.syspath_prepend(tmp_path)
    command = ["tune", "linear.py", "--no-prune", "--out", "killed", "--trials"]
    driver = psutil.Popen([*KEXP, *command, "500", "--jobs", "1"], stderr=subprocess.DEVNULL)
    wait_for((tmp_path / "killed" / "trials.csv").exists)
    with pytest.raises(kexp.InputError, match="another kexp is writing"):
        task(jobs=1).tune(out="killed")
    children = driver.children(recursive=True)
    driver.kill()
    driver.wait()
    wait_for(lambda: all(not c.is_running() or c.status() == psutil.STATUS_ZOMBIE for c in children), 20)

    proposed = (tmp_path / "killed" / "journal.jsonl").read_text().count('"proposal"')
    finished = run_command(*command, proposed + 2, cwd=tmp_path)
    assert (finished.returncode, finished.stderr) == (0, "")
    assert "Quote the test score" in finished.stdout

    scope = {}
    exec(EXPERIMENT, scope)
    alone = kexp.Task(**{**vars(scope["task"]), "jobs": 1})
    undisturbed, resumed = alone.tune(proposed + 2, prune=False), kexp.load_sweep("killed")
    columns = ["trial", "status", "score", "best_epoch", "rate"]
    pd.testing.assert_frame_equal(
        resumed.trials[columns], undisturbed.trials[columns], check_dtype=False, check_exact=True
    )
    assert resumed.best.test.equals(undisturbed.best.test)

    with pytest.raises(kexp.InputError, match=r"the folds, folds \(3 then, 4 now\)"):
        kexp.Task(**{**vars(alone), "folds": 4}).tune(out="killed")
    table(seed=1)[["a", "b", "amount"]].to_csv("table.csv", index=False)
    with pytest.raises(kexp.InputError, match="differs in the data,"):
        alone.tune(out="killed")


def test_failed_trials_are_recorded_and_a_new_winner_keeps_the_old(tmp_path):
    def build(hp):
        fate = hp.Choice("fate", ["slow", "raises", "diverges", "crashes", "fast"])
        if fate == "raises":
            raise SystemExit("no such layer")
        if fate == "crashes":
            os.kill(os.getpid(), signal.SIGKILL)
        return builder(rate={"slow": 1e-4, "diverges": 1e30, "fast": 0.03}[fate])()

    first = task(build=build, jobs=1).tune(4, tmp_path, search="grid")
    assert first.trials.status.tolist() == ["done", "failed", "failed", "failed"]
    for reason, words in zip(first.trials.reason[1:], ["no such layer", "diverged at epoch", "died"], strict=True):
        assert words in reason
    extended = task(build=build, jobs=1).tune(out=tmp_path, search="grid")
    assert extended.best.summary["hyperparameters"] == {"fate": "fast"}
    assert kexp.load(tmp_path / "former_best_trial_1").summary == first.best.summary

    curve = extended.history(5).groupby("epoch").val_mae.mean()
    assert (curve.min(), curve.idxmin()) == pytest.approx(tuple(extended.trials.iloc[4][["score", "best_epoch"]]))
    assert extended.history(5).equals(extended.best.history)


def test_a_builder_that_always_fails_stops_the_sweep_with_its_error():
    def build(hp):
        hp.Float("x", 0, 1)
        if os.getpid() != driver:
            raise KeyError("my own mistake")
        return builder()()

    driver = os.getpid()
    with pytest.raises(kexp.TrainingError, match=r"all 8 trials.*my own mistake"):
        task(build=build, jobs=1).tune(100)


def test_quick_failures_do_not_end_a_sweep_whose_first_trial_is_still_training(tmp_path):
    def build(hp, steps):
        if hp.Float("x", 0, 1, default=0):
            raise ValueError("no such model")
        if steps > 1 and os.getpid() != driver:
            wait_for(lambda: (tmp_path / "journal.jsonl").read_text().count('"result"') >= 9)
        return builder()()

    driver = os.getpid()
    sweep = task(build=build, jobs=2, epochs=2).tune(10, tmp_path)
    assert sweep.trials.status.tolist() == ["done"] + ["failed"] * 9


def test_pruning_a_swept_batch_size_and_a_nested_score_on_pure_noise():
    def build(hp):
        hp.Choice("batch_size", [64, 16])
        rate = hp.Float("rate", 0.01, 0.3, sampling="log")
        return builder(1, "sigmoid", "binary_crossentropy", ["accuracy"], rate)()

    rng = np.random.default_rng(0)
    noise = (rng.normal(size=(120, 5)), rng.permutation(120) % 2)
    settings = {"folds": 3, "epochs": 20, "test_size": 0, "monitor": "val_accuracy", "baselines": False}
    sweep = kexp.Task(noise, build=build, **settings).tune(10, nested=3)
    assert set(sweep.trials.batch_size) == {16, 64}
    assert set(sweep.trials.status) == {"done", "pruned"}
    assert sweep.trials.set_index("trial").score.idxmax() == sweep.summary["winner"]
    assert sweep.summary["nested"]["cv"]["accuracy"]["mean"] == pytest.approx(0.5, abs=0.09)
