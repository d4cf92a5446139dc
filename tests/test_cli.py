"""The command as users type it."""

import json
import signal
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

import kexp
from kexp.cli import app
from kexp.startup import NOISE
from tests.tasks import KEXP, ROOT, run_command, table, wait_for

EXPERIMENTS = ROOT / "experiments"


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def iris(tmp_path_factory):
    folder = tmp_path_factory.mktemp("iris")
    return folder, run_command("run", EXPERIMENTS / "iris.py", cwd=folder)


def test_iris_is_quiet_fits_a_screen_and_reaches_its_score(iris):
    folder, finished = iris
    assert (finished.returncode, finished.stderr) == (0, "")
    assert len(finished.stdout.splitlines()) <= 24
    assert "versicolor" in finished.stdout
    run = folder / "runs" / "iris" / "latest"
    assert json.loads((run / "summary.json").read_text())["cv"]["accuracy"]["mean"] > 0.92
    assert {"curve.png", "curve_truncated.png", "training.png", "confusion.png"} <= {f.name for f in run.iterdir()}


def test_looking_at_results_never_imports_tensorflow(iris):
    table().to_csv(iris[0] / "table.csv", index=False)
    commands = [
        ["--help"],
        ["ls"],
        ["inspect", "table.csv"],
        ["report", "runs/iris/latest"],
        ["compare", *["runs/iris/latest"] * 2],
    ]
    script = f"""
import sys
from kexp.cli import app
for command in {commands}:
    app(command, standalone_mode=False)
    assert command != ["--help"] or "pandas" not in sys.modules
assert "tensorflow" not in sys.modules"""
    finished = subprocess.run([sys.executable, "-c", script], cwd=iris[0], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


def test_bad_input_exits_2_with_one_message_and_leaves_nothing(tmp_path):
    table().to_csv(tmp_path / "table.csv", index=False)
    finished = run_command("run", "table.csv", "--target", "amuont", cwd=tmp_path)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert finished.stderr.startswith('error: no column "amuont" in table.csv. Did you mean "amount"?\n       Columns:')
    assert [file.name for file in tmp_path.iterdir()] == ["table.csv"]


def test_ctrl_c_exits_130_and_says_how_to_go_on(tmp_path):
    command = [*KEXP, "run", EXPERIMENTS / "iris.py", "--epochs", "600", "--folds", "20", "--out", "run"]
    process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    wait_for(lambda: list(tmp_path.glob("run/unfinished/*.npz")))
    process.send_signal(signal.SIGINT)
    assert "--out run" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert not (tmp_path / "run" / "summary.json").exists()


def test_only_tensorflows_noise_is_hidden():
    noise = (
        b"WARNING: All log messages before absl::InitializeLog() is called are written to STDERR\n"
        b"E0000 00:00:1.5 1 cuda_platform.cc:57] failed call to cuInit: INTERNAL: CUDA error\n"
        b"=== Source Location Trace: === \nxla/cuda_status.cc:50\n\n"
    )
    real = b"F0000 00:00:1.5 1 cpu_feature_guard.cc:1] This machine lacks AVX\n"
    assert NOISE.sub(b"", noise + real) == real


def test_a_table_alone_goes_to_a_score_and_predictions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = table(200).drop(columns=["amount", "grade"]).assign(id=range(200))
    frame.to_csv("sales.csv", index=False, sep=";", decimal=",")
    invoke("run", "sales.csv", "--target", "ANSWER", "--folds", 2, "--positive", "no", "--threshold", 0.4)
    invoke("predict", "runs/sales/latest", "sales.csv", "-o", "out.csv", "--keep", "id")
    predicted, run = pd.read_csv("out.csv"), kexp.load("runs/sales/latest")
    assert list(predicted) == ["id", "prediction", "p_no", "p_yes"]
    assert (predicted.prediction == "no").equals(predicted.p_no >= 0.4)
    assert predicted.p_no[run.test.row].tolist() == pytest.approx(run.test.p_no.tolist(), abs=1e-5)
    assert run.summary["final"] == "ensemble"
    assert run.summary["test"]["roc_auc"] > 0.9


@pytest.mark.parametrize("target", ["amount", "grade"])
def test_a_new_experiment_runs_and_takes_flags(tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    name = f'the "{target}" {{x}}'
    table()[["a", "b", target]].rename(columns={target: name}).to_csv("table.csv", index=False)
    invoke("new", "mine", "--data", "table.csv", "--target", name)
    invoke(
        "run", "experiments/mine.py", "--set", "width=5", "--epochs", 3, "--folds", 2, "--drop", "b", "--no-baselines"
    )
    run = kexp.load("runs/mine/latest")
    assert (len(run.history), run.models[0].get_weights()[0].shape) == (6, (1, 5))


@pytest.mark.parametrize(
    ("experiment", "epochs", "score", "within"),
    [("abalone", 100, "mae", (1.4, 1.55)), ("digits", 8, "accuracy", (0.95, 1))],
)
def test_the_examples_reach_their_scores(tmp_path, experiment, epochs, score, within):
    invoke("run", EXPERIMENTS / f"{experiment}.py", "--epochs", epochs, "--no-baselines", "--out", tmp_path)
    summary = kexp.load(tmp_path).summary
    assert within[0] < summary["cv"][score]["mean"] < within[1]
    assert summary["engine"] == "compiled"


@pytest.mark.real_data
def test_hr_reaches_its_score_with_no_copy_across_the_split(tmp_path, real_data):
    file = real_data / "seed" / "HR_comma_sep.csv"
    invoke("run", EXPERIMENTS / "hr.py", "--data", file, "--epochs", 250, "--no-baselines", "--out", tmp_path)
    run, rows = kexp.load(tmp_path), pd.read_csv(file)
    assert run.summary["test"]["accuracy"] > 0.955
    assert rows.iloc[run.test.row].merge(rows.iloc[run.oof.row]).empty
