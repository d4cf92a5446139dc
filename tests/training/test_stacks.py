"""Stacks, on a CPU that passes for an accelerator. `tests/test_jax.py` runs these under JAX."""

from dataclasses import replace

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers, optimizers

from kexp.errors import TrainingError
from kexp.training import stacks
from kexp.training.backend import loop
from tests.tasks import builder, task
from tests.training.test_conformance import MEMBER, ROWS, WEIGHTED, Gate, assert_alike, model, trainer

pytestmark = pytest.mark.skipif(keras.backend.backend() != "jax", reason="only JAX stacks")

# Other seeds, inputs, numbers of full batches, last batches and validation rows.
FOLDS = [
    (
        replace(MEMBER, name=f"fold {n}", seed=n),
        replace(WEIGHTED, x=ROWS.x + n, train=rows[:cut], validation=rows[cut:]),
    )
    for n, (cut, rows) in enumerate([(43, np.arange(60)), (29, np.arange(60)), (43, np.arange(60)[::-1])])
]


@pytest.fixture
def shapes(monkeypatch):
    """The folds and rates of each stack that is made."""
    made, stack = [], loop.Stack

    def noted(program, models, folds, rates):
        made.append((len(folds), len(rates)))
        return stack(program, models, folds, rates)

    monkeypatch.setattr(loop, "stack_memory", lambda: 2**32)
    monkeypatch.setattr(loop, "Stack", noted)
    return made


def stacked(shared, rates, folds=FOLDS):
    endings = stacks.train_stacked(shared, folds, lambda member: lambda history: False, rates)
    return {member.name: each for member, each in endings}


def test_a_stacked_member_equals_the_same_member_alone(shapes):
    def build(hp):
        middle = [layers.BatchNormalization(), layers.Dropout(0.3), Gate()]
        return model(optimizers.SGD(hp.Float("rate", 0.01, 1), momentum=0.9), middle, metrics=["accuracy"])

    shared, rates = trainer(build), [0.3, 0.02]
    endings = stacked(shared, rates)
    assert shapes == [(3, 2)]
    for member, rows in FOLDS:
        for rate, ours in zip(rates, endings[member.name], strict=True):
            alone = shared.train(replace(member, hyperparameters={"rate": rate}), rows)
            assert_alike(replace(ours, final=ours.weights[2]), alone.history, alone.weights[2])


def test_stacks_fit_the_memory_and_a_diverged_member_harms_no_other(shapes, monkeypatch):
    shared, folds, rates = trainer(lambda: model("sgd")), FOLDS[::2], [0.1, np.nan, 0.2]
    roomy = stacked(shared, rates, folds)
    member = shared.program(shared.prepared(*folds[0]), WEIGHTED).member_bytes()
    monkeypatch.setattr(loop, "stack_memory", lambda: int(2.5 * member * 2 * stacks.STACKS_AT_ONCE))
    cramped = stacked(shared, rates, folds)
    assert shapes == [(2, 3), (1, 2), (1, 1), (1, 2), (1, 1)]
    for name, (slow, diverged, fast) in cramped.items():
        assert isinstance(diverged, TrainingError)
        assert_alike(replace(slow, final=slow.last), roomy[name][0].history, roomy[name][0].last)
        assert fast.history["loss"] == pytest.approx(roomy[name][2].history["loss"], rel=1e-4)


def test_only_the_learning_rate_may_differ_among_kin():
    def build(hp):
        network = model(optimizers.Adam(hp.Float("rate", 0.01, 1)), [layers.Dropout(hp.Float("drop", 0.1, 0.5))])
        network.build((None, 4))
        network.layers[0].bias.assign(np.full(6, hp.Float("bias", 0, 1)))
        return network

    def kinship(build=build, **values):
        builder = trainer(build).builder
        return stacks.kinship(builder, builder.build(values, seed=0, weights=False))

    assert kinship(rate=0.5) == stacks.Kin(kinship().key, 0.5)
    assert kinship().key not in (kinship(drop=0.2).key, kinship(bias=0.5).key)
    assert kinship(lambda steps: model(optimizers.Adam(1 / steps))) is None


def test_a_stacked_run_keeps_its_folds(shapes, tmp_path):
    run = task(epochs=3, folds=2, repeats=2, final="ensemble").cross_validate(tmp_path)
    assert shapes == [(4, 1)]
    assert run.history.groupby(["repeat", "fold"]).size().tolist() == [3] * 4


def test_a_stacked_sweep_equals_one_trained_fold_by_fold(shapes, monkeypatch):
    def build(hp):
        return builder(hidden=hp.Choice("width", [3, 5]), rate=hp.Choice("rate", [0.03, 0.01, 1e30]))()

    swept = task(build=build, epochs=4)
    together = swept.tune(search="grid")
    assert shapes == [(3, 3), (3, 3), (3, 1)]
    monkeypatch.setattr(loop, "stack_memory", lambda: 0)
    apart = replace(swept, jobs=1).tune(search="grid", prune=False)
    columns = ["trial", "status", "score", "best_epoch", "width", "rate"]
    pd.testing.assert_frame_equal(together.trials[columns], apart.trials[columns], rtol=1e-4)
    pd.testing.assert_frame_equal(together.best.oof, apart.best.oof, atol=1e-4)
