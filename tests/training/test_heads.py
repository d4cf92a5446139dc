"""Every way of ending a classifier gives true probabilities, and every monitor its direction."""

import keras
import numpy as np
import pytest
from keras import losses, metrics

import kexp
from kexp.training.builder import Builder, Shape
from kexp.training.head import Head
from kexp.training.metrics import choose_monitor, prepare
from tests.tasks import builder, task


def custom_sparse(truth, logits):
    return losses.sparse_categorical_crossentropy(truth, logits, from_logits=True)


def picks_by_index(truth, chances):
    return -keras.ops.log(
        keras.ops.take_along_axis(chances, keras.ops.cast(keras.ops.reshape(truth, (-1, 1)), "int32"), 1)
    )


def brier(truth, chances):
    return keras.ops.sum((truth - chances) ** 2, axis=-1)


@pytest.mark.parametrize(
    ("target", "outputs", "activation", "loss"),
    [
        ("answer", 1, "sigmoid", "binary_crossentropy"),
        ("answer", 1, None, losses.BinaryCrossentropy(from_logits=True)),
        ("answer", 2, "softmax", "sparse_categorical_crossentropy"),
        ("grade", 3, "softmax", "categorical_crossentropy"),
        ("grade", 3, None, losses.CategoricalCrossentropy(from_logits=True)),
        ("grade", 3, "sigmoid", "categorical_crossentropy"),
        ("grade", 3, None, custom_sparse),
        ("grade", 3, "softmax", picks_by_index),
    ],
)
def test_kexps_scores_are_those_that_keras_reports(target, outputs, activation, loss):
    # Class weights shift the outputs, and neither the history nor the scores may show it.
    weights = {"yes": 3} if target == "answer" else {"mid": 2}
    run = task(
        target, build=builder(outputs, activation, loss, ["accuracy"]), folds=2, class_weight=weights
    ).cross_validate()
    np.testing.assert_allclose(run.oof.filter(like="p_").sum(axis=1), 1)
    history = run.history.set_index(["fold", "epoch"])
    for fold in run.folds.itertuples():
        reported = history.loc[fold.fold, fold.scored_epoch]
        assert (fold.log_loss, fold.accuracy) == pytest.approx((reported.val_loss, reported.val_accuracy), rel=1e-4)
    assert run.summary["cv"]["accuracy"]["mean"] > 0.65


def test_a_custom_loss_that_wants_one_hot_labels_gets_them():
    run = task("grade", build=builder(3, "softmax", brier, []), folds=2).cross_validate()
    assert run.summary["cv"]["accuracy"]["mean"] > 0.65


def monitor(compiled, name=None, mode=None, kind="regression"):
    model = Builder(builder(metrics=compiled), Shape((2,), 1)).build({}, 0).model
    prepare(model, Head(kind, 1), (np.ones((2, 2), "float32"), np.ones((2, 1), "float32")))
    chosen = choose_monitor(model, name, mode, by_mae=kind == "regression", more=False)
    return chosen.name, chosen.mode


def test_the_monitor_and_its_direction():
    assert monitor(["mse", "mae"]) == ("val_mae", "min")
    assert monitor(["accuracy", "mae"], kind="binary") == ("val_loss", "min")
    assert monitor([metrics.R2Score(name="fit")], "fit") == ("val_fit", "max")
    assert monitor([metrics.MeanAbsoluteError(name="accuracy")], "val_accuracy") == ("val_accuracy", "min")
    assert monitor([brier], "brier", "min") == ("val_brier", "min")


def test_an_unknown_direction_or_metric_is_asked_about():
    with pytest.raises(kexp.InputError, match="--mode"):
        monitor([brier], "brier")
    with pytest.raises(kexp.InputError, match='Did you mean "val_mae"'):
        monitor(["mae"], "val_mea")
