from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.calibration import calibration_curve

from kexp.data.target import Target
from kexp.io.folders import SUMMARY, write_json
from kexp.results import diagnostics
from kexp.results.record import read_record, write_tables
from tests.report.records import BINARY, LETTERS, MULTILABEL, SPECIES, TWO_TARGETS, changed, make_record


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("target", [BINARY, SPECIES, LETTERS])
def test_confusion_and_class_scores_match_scikit_learn(target, weighted):
    record = make_record(target, weighted=weighted)
    pair = record.oof["truth"], record.oof["prediction"]
    shared = {"labels": list(target.classes), "sample_weight": record.oof.get("weight")}
    assert_allclose(diagnostics.confusion(record), metrics.confusion_matrix(*pair, **shared))
    expected = metrics.precision_recall_fscore_support(*pair, zero_division=np.nan, **shared)
    assert_allclose(diagnostics.class_scores(record).T, expected)


def test_labels_match_scikit_learn():
    record = make_record(MULTILABEL, weighted=True)
    pair = record.oof.filter(like="truth_"), record.oof.filter(like="prediction_")
    matrices = metrics.multilabel_confusion_matrix(*pair, sample_weight=record.oof["weight"])
    assert_allclose(diagnostics.outcomes(record), matrices.reshape(-1, 4)[:, ::-1])
    expected = metrics.precision_recall_fscore_support(*pair, sample_weight=record.oof["weight"])
    assert_allclose(diagnostics.class_scores(record).T, expected)


@pytest.mark.parametrize("classes", [(False, True), (0.5, 1), ("01", "1"), ("NA", "=1")])
def test_labels_are_recognised_after_a_round_trip(classes, tmp_path):
    record = make_record(Target(("y",), "binary", classes))
    write_tables(record, tmp_path)
    write_json(tmp_path / SUMMARY, summary := record.summary | {"rows": {"test": 0}})
    assert diagnostics.confusion(read_record(tmp_path, summary)).equals(diagnostics.confusion(record))


def test_thresholds_are_about_the_positive_class_and_include_the_runs_own():
    record = changed(make_record(BINARY, weighted=True), threshold=0.37)
    table, oof = diagnostics.thresholds(record), record.oof
    assert 0.37 in table.index
    for cut in (0.05, 0.37, 0.9):
        pair, weights = (oof["truth"] == "gone", oof["p_gone"] >= cut), {"sample_weight": oof["weight"]}
        rates = metrics.precision_recall_fscore_support(*pair, average="binary", **weights)[:3]
        flagged = np.average(pair[1], weights=oof["weight"])
        assert_allclose(table.loc[cut], [*rates, metrics.accuracy_score(*pair, **weights), flagged])


@pytest.mark.parametrize(("target", "labels"), [(BINARY, ["gone"]), (SPECIES, list(SPECIES.classes))])
def test_curves_have_scikit_learns_areas(target, labels):
    record = make_record(target, weighted=True)
    found = diagnostics.rankings(record, pd.Index(target.classes))
    assert list(found) == labels
    for label, curve in found.items():
        pair, weights = (record.oof["truth"] == label, record.oof[f"p_{label}"]), record.oof["weight"]
        area = metrics.roc_auc_score(*pair, sample_weight=weights)
        precision = metrics.average_precision_score(*pair, sample_weight=weights)
        assert np.trapezoid(curve.hits, curve.false_alarms) == pytest.approx(area)
        assert -np.diff(curve.recall) @ curve.precision[:-1] == pytest.approx(precision)


def test_thinning_a_large_table_keeps_a_rare_classs_precision():
    rng = np.random.default_rng(0)
    rare = rng.random(200_000) < 0.005
    chance = 1 / (1 + np.exp(-rng.normal(1.5 * rare - 3)))
    oof = pd.DataFrame({"truth": np.where(rare, "gone", "stayed"), "p_gone": chance, "p_stayed": 1 - chance})
    curve = diagnostics.rankings(replace(make_record(BINARY), oof=oof), pd.Index(["gone"]))["gone"]
    assert len(curve.recall) < 25_000
    expected = metrics.average_precision_score(rare, chance)
    assert -np.diff(curve.recall) @ curve.precision[:-1] == pytest.approx(expected, abs=0.02)


def test_calibration_matches_scikit_learn():
    binary, many, labels = (make_record(target) for target in (BINARY, SPECIES, MULTILABEL))
    cases = {
        binary: (binary.oof["truth"] == "gone", binary.oof["p_gone"]),
        many: (many.oof["truth"] == many.oof["prediction"], many.oof.filter(regex="^p_").max(axis=1)),
        labels: (labels.oof.filter(regex="^truth_").stack(), labels.oof.filter(regex="^p_").stack()),
    }
    for record, pair in cases.items():
        bands = diagnostics.calibration(record)
        assert_allclose(bands[["observed", "predicted"]].T, calibration_curve(*pair, n_bins=10))


def test_worst_rows_are_listed_once_although_repeats_predict_them_again():
    record = make_record(repeats=3)
    misses = (record.oof["truth"] - record.oof["prediction"]).abs()
    expected = misses.groupby(record.oof["row"]).max().nlargest(10)
    worst = diagnostics.worst_rows(record)
    assert list(worst["row"]) == list(expected.index)
    assert_allclose(worst["residual"].abs(), expected)


def test_a_target_in_large_units_does_not_crowd_out_the_others():
    record = make_record(TWO_TARGETS)
    oof = record.oof.copy()
    oof.loc[7, "prediction_height"] += 100
    worst = diagnostics.worst_rows(replace(record, oof=oof)).iloc[0]
    assert (worst["row"], worst["target"]) == (oof["row"][7], "height")


def test_importance_is_averaged_over_folds_and_ranked():
    rises = pd.DataFrame({"column": ["a", "b", "a", "b"], "increase": [0.0, 1.0, 0.0, 3.0]})
    table = diagnostics.importance(replace(make_record(), importance=rises))
    assert list(table.index) == ["b", "a"]
    assert_allclose(table, [[2, np.sqrt(2)], [0, 0]])
