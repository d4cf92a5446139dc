"""Small models run as one kernel, and nothing else in the process does."""

import os

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from kexp.training import fusion, tensorflow_loop
from tests.training.test_conformance import CASES, MEMBER, ROWS, assert_alike, by_hand, model, plain_fit, trainer

compiler = tensorflow_loop._compiler
pytestmark = pytest.mark.skipif(not compiler.can_fuse, reason="this TensorFlow's XLA has not been tried")


def is_one_kernel():
    @tf.function(jit_compile=True, autograph=False)
    def loop(x, times):
        return tf.while_loop(lambda i, x: i < times, lambda i, x: (i + 1, tf.tanh(x @ x)), (0, x))

    return "xla_cpu_small_call" in loop.experimental_get_compiler_ir(tf.eye(32), tf.constant(3))("optimized_hlo")


def test_the_options_end_with_the_compile_and_the_users_own_remain(monkeypatch, tmp_path):
    monkeypatch.setenv("XLA_FLAGS", own := f"--xla_dump_to={tmp_path}")
    try:
        with compiler.turn(fused=True):
            assert is_one_kernel()
        dumped = set(tmp_path.iterdir())
        assert not is_one_kernel()
        assert set() < dumped < set(tmp_path.iterdir())
        assert os.environ["XLA_FLAGS"] == own
    finally:
        compiler._use("")


def test_a_release_that_was_not_tried_gets_no_flags():
    assert not fusion.Compiler(tensorflow_loop._pywrap_tfe.__file__, "2.220.0").can_fuse


@pytest.mark.parametrize(
    ("middle", "fused"),
    [
        (lambda: [layers.BatchNormalization(), layers.Dropout(0.1)], True),
        (lambda: [layers.Dense(300), layers.Dense(300)], False),
        (lambda: [layers.Reshape((6, 1)), layers.Conv1D(2, 3), layers.Flatten()], False),
    ],
)
def test_only_small_models_of_plain_products_are_fused(middle, fused):
    training = trainer(lambda: model(middle=middle()))
    assert training.program(training.prepared(MEMBER, ROWS), ROWS)._fused is fused


def test_an_unfused_loop_equals_fit_too(monkeypatch):
    monkeypatch.setattr(compiler, "can_fuse", False)
    build, rows = CASES[case := "regularizers, constraint, batch norm"]
    assert_alike(trainer(build).train(MEMBER, rows), *plain_fit(case))


def test_half_precision_products_fuse():
    def build():
        return model(keras.optimizers.SGD(0.1), [layers.Dense(16, dtype=f"mixed_{t}") for t in ("bfloat16", "float16")])

    history, _ = by_hand(build, ROWS)
    np.testing.assert_allclose(trainer(build).train(MEMBER, ROWS).history["loss"], history["loss"], rtol=0.01)
