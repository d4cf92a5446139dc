"""The manual's examples run."""

import dataclasses
import re

import nbformat
from nbclient import NotebookClient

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
