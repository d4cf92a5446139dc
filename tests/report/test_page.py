import base64
import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from kexp.data.target import Target
from kexp.report import page
from tests.report.records import AWKWARD, BINARY, MULTILABEL, TWO_TARGETS, changed, make_record
from tests.report.sweeps import make_sweep

CURVES = {"curve", "curve_truncated", "training", "importance"}
CLASSES = {"confusion", "calibration", "roc", "precision_recall"}


def pictures(folder):
    return {path.stem: base64.b64encode(path.read_bytes()).decode() for path in folder.glob("*.png")}


def text_of(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    record = make_record(Target((AWKWARD[0],), "multiclass", AWKWARD), columns=AWKWARD)
    script = AWKWARD[0]
    page.write_report(changed(record, task=script, command=script, warnings=[script], notes=[script]), folder)
    return folder


@pytest.mark.parametrize(
    ("target", "own", "section"),
    [
        (TWO_TARGETS, {"predicted", "residuals"}, "The worst rows"),
        (BINARY, CLASSES, "Thresholds for class gone"),
        (MULTILABEL, CLASSES, "Each label"),
    ],
)
def test_the_page_holds_every_plot_and_what_reproduces_the_run(target, own, section, tmp_path):
    record = make_record(target)
    page.write_report(record, tmp_path)
    text, images = text_of(tmp_path), pictures(tmp_path)
    assert set(images) == CURVES | own
    assert set(re.findall(r'(?:src|href)="(?:data:image/png;base64,)?(.*?)"', text)) == set(images.values())
    for phrase in (section, "beat the constant guess", "overfitted", "kexp run made.csv", "0" * 64):
        assert phrase in text
    assert "confidence" not in text


def test_a_run_with_one_epoch_no_test_rows_and_no_importance_has_a_page(tmp_path):
    record = changed(make_record(epochs=1), test={}, command=None)
    page.write_report(replace(record, importance=record.importance[:0]), tmp_path)
    assert "No rows were held out" in text_of(tmp_path)
    assert "importance" not in pictures(tmp_path)


def test_users_text_stays_text(awkward):
    assert "<script" not in text_of(awkward)
    assert all(html.escape(name) in text_of(awkward) for name in (*AWKWARD[:2], *AWKWARD[3:]))


def test_a_sweeps_page_goes_on_to_its_winner(tmp_path):
    page.write_sweep_report(make_sweep(), tmp_path)
    assert set(pictures(tmp_path)) == {"progress", "hyperparameters", "width_vs_learning_rate"}
    text = text_of(tmp_path)
    assert text.index("Quote the test score") < text.index("Cross-validated MAE") < text.index("worst rows")
    assert "<script" not in text


def test_fragments_hold_tables_and_plots_and_write_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for fragment in (page.run_html(make_record()), page.sweep_html(make_sweep(1, space={}))):
        assert "<table" in fragment
        assert "<img" in fragment
        assert "<html" not in fragment
    assert not list(tmp_path.iterdir())


# The page allows no script, so a second page measures it in frames of a phone's and a desktop's width.
PROBE = """<iframe src="report.html" width="360"></iframe><iframe src="report.html" width="1200"></iframe>
<pre></pre><script>onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    title: page.querySelector("h1").textContent,
    scripts: page.scripts.length,
    images: [...page.images].filter(image => image.naturalWidth).length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })))</script>"""


def test_chromium_shows_the_page_whole_on_a_phone_and_a_desktop(awkward, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    shutil.copy(awkward / "report.html", tmp_path)
    (probe := tmp_path / "probe.html").write_text(PROBE)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--allow-file-access-from-files"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    shown = subprocess.run([browser, *flags, "--dump-dom", probe.as_uri()], capture_output=True, timeout=120)
    measured = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", shown.stdout.decode())[1]))
    assert measured == [{"title": AWKWARD[0], "scripts": 0, "images": 8, "overflow": 0}] * 2
