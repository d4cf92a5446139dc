import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

from kexp.data.target import Target
from kexp.report import listings, terminal
from kexp.report.text import number, shorten
from kexp.results.comparison import compare
from tests.report import records
from tests.report.records import AWKWARD, changed, make_record, with_baseline, with_errors
from tests.report.sweeps import make_sweep


def shown(renderable, width=80):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    console.print(renderable)
    return console.file.getvalue()


def row(text, start):
    return next(line for line in text.splitlines() if line.strip().startswith(start))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1.52345, "1.523"),
        (206855.8, "206,856"),
        (0.95, "0.9500"),
        (3e-7, "3.000e-07"),
        (None, "–"),
        (np.nan, "–"),
    ],
)
def test_numbers_have_four_digits(value, text):
    assert number(value) == text


def test_long_names_lose_their_middle_and_wide_characters_count_twice():
    assert shorten("measurement_number_12", 11) == "measu…er_12"
    assert shorten("一二三四五六七八九十", 9) == "一二…九十"


@pytest.mark.parametrize("target", records.TARGETS)
def test_a_summary_with_every_baseline_fits_one_screen(target):
    record = with_baseline(with_baseline(make_record(target), "linear", 2), "boosted_trees", 0.5)
    text = shown(terminal.run_summary(record))
    assert len(text.splitlines()) <= 24
    assert "boosted trees beat the network." in text
    assert number(record.summary["cv"][record.summary["metric"]]["mean"]) in row(text, "CV mean")


def test_each_fold_shows_its_best_value_its_epoch_and_its_final_value():
    record = make_record()
    curve = record.history.query("fold == 3").set_index("epoch")["val_loss"]
    values = [float(cell) for cell in row(shown(terminal.run_summary(record)), "3 ").split()]
    assert values == pytest.approx([3, curve.min(), curve.idxmin(), curve.iloc[-1]], abs=1e-3)


def test_twenty_folds_show_their_extremes():
    record = make_record(repeats=5)
    text = shown(terminal.run_summary(record))
    assert "16 more" in text
    assert all(f"{value:.4f}" in text for value in record.folds["best"].agg(["min", "max"]))


def test_the_confusion_matrix_has_true_classes_down_under_their_labels():
    record = make_record(records.BINARY)
    counts = pd.crosstab(record.oof["truth"], record.oof["prediction"])
    cells = row(shown(terminal.run_summary(record)), "stayed").split()
    assert cells[1:3] == [str(count) for count in counts.loc["stayed"]]


def test_the_engines_reason_a_simulated_table_and_a_stalled_fold_are_named():
    record = records.simulated(changed(make_record(), engine="fit", engine_reason="it has a convolution"))
    first, *others = record.summary["folds"]
    text = shown(terminal.run_summary(changed(record, folds=[first | {"stalled": "dead"}, *others])), 200)
    assert "fit engine (it has a convolution)" in text
    assert "simulated table: hr-simulated" in text
    assert "stalled" in row(text, "1 ")


def test_a_narrow_terminal_loses_no_character():
    summary = terminal.run_summary(make_record(records.SPECIES))
    assert "".join(shown(summary, 30).split()) == "".join(shown(summary).split())


def test_users_text_is_neither_markup_nor_an_escape():
    record = changed(make_record(Target(("y",), "multiclass", AWKWARD)), task=AWKWARD[2])
    column = {"name": AWKWARD[2], "kind": "text", "reason": AWKWARD[2], "missing": 0, "distinct": 1}
    for renderable in (
        terminal.run_summary(record),
        terminal.weights_table({AWKWARD[2]: pd.DataFrame([[1.0]], [AWKWARD[2]], [AWKWARD[2]])}),
        terminal.comparison_summary(compare({AWKWARD[2]: record, "b": record})),
        listings.columns_table({"rows": 1, "columns": [column], "notes": [AWKWARD[2]]}),
    ):
        text = shown(renderable)
        assert "[bold]" in text
        assert "\x1b" not in text


def test_small_weights_are_whole_and_large_ones_keep_their_bias():
    small = pd.DataFrame([[1.5, -2.25], [0.125, 0]], ["length", "bias"], ["cat", "dog"])
    large = pd.DataFrame(np.ones((301, 200)), [*range(300), "bias"])
    text = shown(terminal.weights_table({"small": small, "large": large}))
    assert row(text, "length").split() == ["length", "1.500", "-2.250"]
    assert "of 301 × 200" in text
    assert text.count("bias") == 2
    assert len(text.splitlines()) < 24


def test_a_comparison_keeps_long_names_whole_and_never_says_equal():
    names = [f"runs/abalone/20260101-12000{second}-000" for second in range(2)]
    runs = [with_errors(make_record(), errors) for errors in ([1, 2, 1, 2], [2, 1, 2, 2])]
    text = shown(terminal.comparison_summary(compare(dict(zip(names, runs, strict=True)))))
    assert all(phrase in text for phrase in [*names, "+0.250", "cannot tell", "--repeats"])
    assert "equal" not in text


def test_the_leaderboard_shows_only_the_hyperparameters_that_a_trial_used():
    sweep = make_sweep(4)
    text = shown(terminal.sweep_summary(sweep), 200)
    assert set(sweep.trials["layers"]) == {1, 2}
    for trial, layers in zip(sweep.trials["trial"], sweep.trials["layers"], strict=True):
        assert ("width_2" in row(text, f"{trial} ")) == (layers == 2)


def test_a_sweep_counts_its_trials_and_explains_its_failures():
    text = shown(terminal.sweep_summary(make_sweep()))
    assert "40 trials (31 in full, 8 pruned, 1 failed)" in text
    assert "Trial 8 failed: diverged at epoch 3" in text
    assert "1.507 against the defaults' 1.522, 1.0% better" in text


def test_a_sweep_says_which_figure_to_quote():
    nested = {"folds": 3, "cv": {"mae": {"mean": 1.25, "std": 0.5}}, "baselines": {"constant": {"mae": 2}}}
    untested = replace(make_sweep(), best=changed(make_record(), test={}))
    assert "Quote the nested score: MAE 1.250" in shown(terminal.sweep_summary(make_sweep(nested=nested)))
    assert "Quote the test score" in shown(terminal.sweep_summary(make_sweep()))
    assert "--nested" in shown(terminal.sweep_summary(untested))


def test_each_listed_run_is_one_line():
    run = {"path": "runs/a", "task": "iris", "metric": "log_loss", "mean": 0.25, "std": 0.01}
    run |= {"sweep": True, "status": "done", "simulated": False}
    broken = dict.fromkeys(run) | {"path": "runs/b", "status": "damaged"}
    _, first, second = shown(listings.runs_table([run, broken])).splitlines()
    assert first.split() == ["runs/a", "iris", "log", "loss", "0.2500", "±", "0.0100", "sweep"]
    assert second.split() == ["runs/b", "damaged"]


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("kexp.report.listings, kexp.results.listing", {"numpy", "pandas", "scipy", "sklearn", "matplotlib"}),
        (
            "kexp.report.page, kexp.report.terminal",
            {"keras", "tensorflow", "matplotlib.pyplot", "sklearn", "scipy.stats"},
        ),
    ],
)
def test_nothing_slow_is_imported_needlessly(modules, unwanted):
    command = [sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"]
    assert not unwanted & set(subprocess.check_output(command, text=True).split())
