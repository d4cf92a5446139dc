"""The manual's examples run."""

import dataclasses
import re
import shlex

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient
from typer.testing import CliRunner

from kexp.cli import app
from tests.tasks import ROOT


def test_the_readmes_experiment_runs():
    scope = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1], scope)
    run = dataclasses.replace(scope["task"], epochs=5, baselines=False).cross_validate()
    assert run.summary["test"]["mae"] < run.summary["baselines"]["constant"]["mae"]


def test_the_notebook_shows_its_results_and_writes_nothing(tmp_path):
    notebook = nbformat.read(ROOT / "docs" / "tour.ipynb", as_version=4)
    NotebookClient(notebook, timeout=240, resources={"metadata": {"path": tmp_path}}).execute()
    run, curve, sweep, predictions = (cell.outputs[-1].data for cell in notebook.cells[2:] if "outputs" in cell)
    assert all("<table" in shown["text/html"] and "<img" in shown["text/html"] for shown in (run, sweep))
    assert "image/png" in curve
    assert "p_setosa" in predictions["text/plain"]
    assert not list(tmp_path.iterdir())


def follow(page):
    """Run a page's Python and its `kexp` commands in order, and give the Python's names."""
    scope = {}
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL):
        if language == "python":
            exec(code, scope)
        for line in code.splitlines() if language == "sh" else ():
            assert CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False).exit_code == 0, line
    return scope


def test_the_hand_written_loop_and_its_replacement_agree():
    scope = follow("from-keras.md")
    assert scope["run"].curve["val_mae"].min() == pytest.approx(scope["curve"].min(), rel=0.15)


def test_the_walk_through_your_own_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("your-data.md")
    assert (pd.read_csv("predicted.csv").prediction == pd.read_csv("wine.csv").grower).mean() > 0.95
