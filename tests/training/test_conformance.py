"""Both engines against a hand-written `model.fit` on the same batches."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers, optimizers, regularizers

from kexp.training.builder import Builder, Shape
from kexp.training.head import Head
from kexp.training.metrics import Monitor
from kexp.training.rows import Rows
from kexp.training.trainer import Member, Trainer

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 4)).astype("float32")
Y = (X[:, :1] * X[:, 1:2] > 0).astype("float32")
# 43 rows in batches of 8 leave a last batch of 3.
ROWS = Rows(X, Y, None, np.arange(43), np.arange(43, 60))
WEIGHTED = replace(ROWS, weights=RNG.uniform(0.2, 3, 60).astype("float32"))
MEMBER = Member("fold 1", {}, seed=5, epochs=3, folder=Path("fold_1"), budget=2**20)


class Gate(layers.Layer):
    def __init__(self, factor=2.0, **options):
        super().__init__(**options)
        self.factor = factor

    def build(self, shape):
        self.gate = self.add_weight(shape=shape[1:], initializer="random_normal")

    def call(self, x):
        self.add_loss(0.01 * keras.ops.mean(x**2))
        return x * keras.ops.sigmoid(self.gate) * self.factor


def cubed(truth, predicted):
    return keras.ops.mean(keras.ops.abs(truth - predicted) ** 3, axis=-1)


def model(optimizer="adam", middle=(), loss="binary_crossentropy", dense=None, **compiled):
    hidden = layers.Dense(6, activation="tanh", **(dense or {}))
    network = keras.Sequential([hidden, *middle, layers.Dense(1, activation="sigmoid")])
    network.compile(optimizer, loss, **compiled)
    return network


def cosine():
    return optimizers.schedules.CosineDecay(0.001, 12, warmup_target=0.05, warmup_steps=4)


STOCK = [
    "sgd",
    "rmsprop",
    "adam",
    "adamw",
    "adagrad",
    "adadelta",
    "adamax",
    "nadam",
    "ftrl",
    "lion",
    "lamb",
    "adafactor",
]
CASES = {name: (lambda name=name: model(name), ROWS) for name in STOCK} | {
    "schedule, clipping, momentum": (lambda: model(optimizers.SGD(cosine(), momentum=0.9, clipnorm=0.5)), ROWS),
    "moving average": (lambda: model(optimizers.Adam(0.05, use_ema=True, ema_momentum=0.5)), ROWS),
    "accumulated gradients": (lambda: model(optimizers.SGD(0.1, gradient_accumulation_steps=4)), ROWS),
    "regularizers, constraint, batch norm": (
        lambda: model(
            optimizers.SGD(0.1),
            [layers.BatchNormalization(momentum=0.7)],
            dense={
                "kernel_regularizer": regularizers.L1L2(0.01, 0.02),
                "activity_regularizer": regularizers.L2(0.01),
                "kernel_constraint": keras.constraints.MaxNorm(0.5),
            },
        ),
        ROWS,
    ),
    "weights and metrics": (
        lambda: model(metrics=["accuracy", keras.metrics.AUC(name="auc")], weighted_metrics=["mse"]),
        WEIGHTED,
    ),
    "custom layer, loss and metric": (lambda: model(middle=[Gate()], loss=cubed, metrics=[cubed]), ROWS),
}


def trainer(build, engine="compiled", **options):
    builder = Builder(build, Shape((4,), 1))
    return Trainer(builder, Head("binary", 1), Monitor("val_loss", "min"), 8, engine=engine, **options)


def by_hand(build, rows):
    """Keras alone, told only the first weights and each epoch's order of rows."""
    reference = build()
    reference.build((None, 4))
    reference.set_weights(trainer(build).builder.build({}, MEMBER.seed).model.get_weights())

    orders = (rows.order(MEMBER.seed, epoch) for epoch in range(3))
    batches = (rows.take(order[start : start + 8]) for order in orders for start in range(0, 43, 8))
    fitted = reference.fit(
        batches, steps_per_epoch=6, epochs=3, validation_data=rows.take(rows.validation), shuffle=False, verbose=0
    )
    return fitted.history, reference.get_weights()


def assert_alike(trained, history, weights):
    for name, values in history.items():
        np.testing.assert_allclose(trained.history[name], values, rtol=1e-4, atol=1e-5, err_msg=name)
    for ours, theirs in zip(trained.final, weights, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-5)


@cache
def plain_fit(case):
    return by_hand(*CASES[case])


@pytest.mark.parametrize("case", CASES)
def test_the_compiled_loop_equals_plain_fit(case):
    build, rows = CASES[case]
    assert_alike(trainer(build).train(MEMBER, rows), *plain_fit(case))


@pytest.mark.parametrize("case", list(CASES)[len(STOCK) :])
def test_the_fit_engine_equals_plain_fit(case):
    build, rows = CASES[case]
    assert_alike(trainer(build, "fit").train(MEMBER, rows), *plain_fit(case))


def test_each_epoch_visits_every_row_in_a_new_order():
    first, second = ROWS.order(1, 0), ROWS.order(1, 1)
    assert sorted(first) == sorted(second) == list(ROWS.train)
    assert list(first) != list(second)


@pytest.mark.parametrize("rows", [5, 8, 40])
def test_no_full_batch_or_no_partial_one(rows):
    few = replace(ROWS, train=np.arange(rows))
    reference = trainer(model, "fit").train(MEMBER, few)
    assert_alike(trainer(model).train(MEMBER, few), reference.history, reference.final)


@pytest.mark.parametrize("middle", [list, lambda: [Gate()]], ids=["stock", "custom"])
def test_folds_and_learning_rates_share_one_program(middle):
    def build(hp):
        return model(optimizers.Adam(hp.Float("rate", 0.001, 0.1)), middle())

    shared = trainer(build)
    shared.train(replace(MEMBER, hyperparameters={"rate": 0.001}, seed=1), replace(ROWS, train=np.arange(42)))
    member = replace(MEMBER, hyperparameters={"rate": 0.05})
    assert shared.train(member, ROWS).history == trainer(build).train(member, ROWS).history
    assert shared.programs.compiled == 1


def in_a_loss(value):
    return model(loss=lambda truth, predicted: value * cubed(truth, predicted))


def in_a_schedule(value):
    return model(optimizers.SGD(optimizers.schedules.ExponentialDecay(value / 10, 5, 0.9)))


def in_an_adapted_layer(value):
    normalise = layers.Normalization()
    normalise.adapt(X * value)
    network = keras.Sequential([normalise, layers.Dense(1, activation="sigmoid")])
    network.compile("sgd", "mse")
    return network


@pytest.mark.parametrize("hide", [in_a_loss, in_a_schedule, in_an_adapted_layer, lambda v: model(middle=[Gate(v)])])
def test_a_hidden_hyperparameter_gets_a_program_of_its_own(hide):
    def build(hp):
        return hide(hp.Float("value", 1, 3))

    shared, member = trainer(build), replace(MEMBER, hyperparameters={"value": 3.0})
    shared.train(replace(MEMBER, hyperparameters={"value": 1.0}), ROWS)
    reference = trainer(build, "fit").train(member, ROWS)
    assert_alike(shared.train(member, ROWS), reference.history, reference.final)


def test_dropout_follows_the_seed():
    dropping = trainer(lambda: model(middle=[layers.Dropout(0.5)]))
    first, other, again = (dropping.train(replace(MEMBER, seed=seed), ROWS).history for seed in (1, 2, 1))
    assert first == again != other
    by_fit = replace(dropping, engine="fit").train(MEMBER, ROWS)
    assert_alike(dropping.train(MEMBER, ROWS), by_fit.history, by_fit.final)


def test_the_penalty_is_reported_and_left_out_of_the_ranking():
    trained = trainer(lambda: model(dense={"kernel_regularizer": regularizers.L2(0.1)})).train(MEMBER, ROWS)
    kernel, bias, last_kernel, last_bias = trained.final
    chance = 1 / (1 + np.exp(-(np.tanh(X[43:] @ kernel + bias) @ last_kernel + last_bias)))
    cross_entropy = -np.log(np.where(Y[43:] == 1, chance, 1 - chance)).mean()
    assert trained.history["val_penalty"][-1] == pytest.approx(0.1 * (kernel**2).sum(), rel=1e-4)
    assert Monitor("val_loss", "min").ranking(trained.history)[-1] == pytest.approx(cross_entropy, rel=1e-4)


class InPython(layers.Layer):
    def __init__(self):
        super().__init__()
        self.supports_jit = ON_TENSORFLOW

    def call(self, x):
        if not ON_TENSORFLOW:
            return x
        import tensorflow as tf

        return x + tf.ensure_shape(tf.numpy_function(np.zeros_like, [x], x.dtype), x.shape)

    def compute_output_shape(self, shape):
        return shape


def large_convolution():
    shaped = [
        layers.Dense(28 * 28),
        layers.Reshape((28, 28, 1)),
        layers.Conv2D(32, 3),
        layers.Conv2D(8, 3),
        layers.Flatten(),
    ]
    return model("sgd", middle=shaped)


def test_a_large_convolution_equals_plain_fit():
    assert_alike(trainer(large_convolution).train(MEMBER, ROWS), *by_hand(large_convolution, ROWS))


@pytest.mark.parametrize(
    ("build", "callbacks", "reason"),
    [
        (lambda: model(run_eagerly=True), [], "run_eagerly"),
        (model, [keras.callbacks.LambdaCallback(on_train_batch_end=print)], "acts within an epoch"),
        (lambda: model(middle=[InPython()]), [], "XLA could not compile" if ON_TENSORFLOW else "does not support XLA"),
        (large_convolution, [], None if ON_TENSORFLOW else "convolutions"),
        (model, [keras.callbacks.ModelCheckpoint("m.keras"), keras.callbacks.TerminateOnNaN()], None),
    ],
)
def test_fit_is_chosen_with_its_reason(build, callbacks, reason):
    automatic = trainer(build, "auto", callbacks=callbacks)
    settled, given = automatic.settle_engine(automatic.prepared(MEMBER, ROWS), ROWS)
    assert settled.engine == ("fit" if reason else "compiled")
    assert reason in given if reason else given is None
