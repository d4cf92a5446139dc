"""The JAX backend, in processes that cannot import TensorFlow."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import kexp
from tests.tasks import KEXP, ROOT, table, task


@pytest.fixture
def without_tensorflow(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['tensorflow'] = None")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST", "KERAS"))}
    environment["PYTHONPATH"] = os.pathsep.join([str(tmp_path), str(ROOT)])
    # Compiling is nearly all of these tests' time.
    environment |= {
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "XLA_FLAGS": "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1",
    }

    def run(*command, cwd=tmp_path, **extra):
        done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment | extra, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return run


def test_the_training_tests_pass_on_jax(without_tensorflow):
    files = [f"tests/training/test_{name}.py" for name in ("conformance", "stacks")]
    # The rarer optimizers take the same path through kexp, and a few seconds each to compile.
    chosen = "not (adagrad or adadelta or adamax or adafactor or nadam or ftrl or lion)"
    done = without_tensorflow(sys.executable, "-m", "pytest", "-q", "-k", chosen, *files, cwd=ROOT, KERAS_BACKEND="jax")
    assert "skipped" not in done.stdout


def test_a_model_trained_on_one_backend_predicts_on_the_other(without_tensorflow, tmp_path):
    rows = table()[["a", "b", "shade", "grade"]]
    rows.to_csv(tmp_path / "table.csv", index=False)
    flags = ["--target", "grade", "--folds", 2, "--epochs", 3, "--class-weight", "balanced", "--no-baselines"]
    without_tensorflow(*KEXP, "run", "table.csv", *flags, "--out", "on-jax")
    on_jax = kexp.load(tmp_path / "on-jax")
    assert "jax" in on_jax.summary["versions"]
    assert on_jax.summary["engine"] == "compiled"
    np.testing.assert_allclose(on_jax.predict(rows).p_top[on_jax.test.row], on_jax.test.p_top, atol=1e-5)

    here = task().cross_validate(tmp_path / "on-tensorflow")
    without_tensorflow(*KEXP, "predict", "on-tensorflow", "table.csv", "-o", "out.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").prediction, here.predict(rows).prediction, atol=1e-5)


@pytest.mark.parametrize(("backend", "other"), [("tensorflow", "jax"), ("jax", "tensorflow")])
def test_one_backend_does_not_import_the_other(backend, other):
    script = f"""
import sys, kexp.startup
print(kexp.startup.load_keras())
import keras, kexp.training.programs
kexp.training.programs.stock_config(keras.layers.Dense(1))
print({other!r} in sys.modules, __import__("jax").__name__)"""
    environment = os.environ | {"KERAS_BACKEND": backend}
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, env=environment)
    assert printed.split() == [backend, "False", "jax"]
