import numpy as np
import pytest

from kexp.errors import InputError
from kexp.results.comparison import compare
from kexp.results.paired import paired_difference
from tests.report.records import BINARY, changed, make_record, with_errors


def run(*errors, **summary):
    return changed(with_errors(make_record(), errors), **summary)


def test_runs_are_ranked_by_cv_and_never_by_test_score():
    comparison = compare(
        {
            "bad": run(2.0, 2.11, 2.2, 2.31, test={"mae": 0.1}),
            "good": run(1.0, 1.1, 1.2, 1.3, test={"mae": 9}),
            "close": run(1.2, 1.0, 1.3, 1.2),
        }
    )
    assert comparison.table["verdict"].to_dict() == {"good": "best", "close": "cannot tell", "bad": "worse"}
    assert list(comparison.table.index) == ["good", "close", "bad"]
    expected = paired_difference([0.2, -0.1, 0.1, -0.1], overlap=1 / 3, pairs=3)
    close = comparison.table.loc["close", ["difference", "lower", "upper"]]
    assert list(close) == pytest.approx([expected.mean, expected.lower, expected.upper])
    assert "--repeats 5" in comparison.notes[0]


def test_a_run_against_itself_cannot_be_told_apart():
    assert list(compare({"a": make_record(), "b": make_record()}).table["verdict"]) == ["best", "cannot tell"]


@pytest.mark.parametrize(
    ("aspect", "key", "change"),
    [
        ("data", "data", {"sha256": "other"}),
        ("folds", "data", {"folds_sha256": "other"}),
        ("target", "target", {"names": ["other"]}),
        ("row weights", "settings", {"weight": "other"}),
    ],
)
def test_runs_on_another_footing_get_no_test_and_are_told_why(aspect, key, change):
    other = run(5, 5, 5, 5, **{key: make_record().summary[key] | change})
    comparison = compare({"base": make_record(), "other": other})
    assert comparison.table.loc["other", "verdict"] == "not paired"
    assert comparison.table.loc["other", ["lower", "upper", "p"]].isna().all()
    assert f"other does not share the best run's {aspect}" in comparison.notes[0]


def test_runs_with_different_metrics_are_ranked_on_one():
    table = compare({"a": changed(make_record(), metric="rmse"), "b": make_record()}).table
    assert list(table["mean"]) == pytest.approx([make_record().summary["cv"]["mae"]["mean"]] * 2)


def test_only_what_differs_is_listed():
    settings = make_record().summary["settings"] | {"seed": 7, "jobs": 3}
    other = run(5, 5, 5, 5, settings=settings, hyperparameters={"width": 64, "dropout": 0.1})
    differences = compare({"a": make_record(), "b": other}).differences
    assert differences.to_dict("index") == {"seed": {"a": 0, "b": 7}, "dropout": {"a": None, "b": 0.1}}


def test_runs_that_cannot_be_compared_are_refused():
    with pytest.raises(InputError, match="two or more"):
        compare({"a": make_record()})
    with pytest.raises(InputError, match="a is regression, b is binary"):
        compare({"a": make_record(), "b": make_record(BINARY)})


def share_called_worse(columns, tables):
    """Cross-validate a line on each model's columns, over tables in which all columns matter alike."""
    base, called = make_record(rows=100, folds=5, repeats=4), 0
    for seed in range(tables):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(100, 4))
        y = x.sum(axis=1) + rng.normal(size=100)
        folds = [rng.permutation(100) % 5 for _ in range(4)]
        masks = [fold == number for fold in folds for number in range(5)]
        records = {
            str(seen): with_errors(base, [error_of_a_line(x[:, seen], y, held) for held in masks]) for seen in columns
        }
        called += (compare(records).table["verdict"] == "worse").any()
    return called / tables


def error_of_a_line(x, y, held):
    slopes = np.linalg.lstsq(x[~held], y[~held])[0]
    return np.abs(x[held] @ slopes - y[held]).mean()


def test_the_best_of_four_equal_models_is_rarely_called_better():
    assert share_called_worse([[0], [1], [2], [3]], tables=120) <= 0.05


def test_a_real_difference_is_usually_found():
    assert share_called_worse([[0], [0, 1, 2]], tables=30) >= 0.7


def test_a_notebook_shows_the_ranking_and_notes_with_names_as_text():
    other = run(5, 5, 5, 5, trial=3, hyperparameters={"<i>": "<u>"})
    shown = compare({"<b>": other, "plain": make_record()})._repr_html_()
    assert shown.index("plain") < shown.index("&lt;b&gt;") < shown.index("&lt;u&gt;") < shown.index("won a sweep")
    assert not any(tag in shown for tag in ("<b>", "<i>", "<u>"))
