"""Small tables and builders that train in a moment."""

import subprocess
import sys
import time
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from keras import layers

import kexp

ROOT = Path(__file__).parents[1]
KEXP = [sys.executable, "-m", "kexp"]


def table(rows=120, seed=0):
    """Two numbers far from unit scale and a category, with a target of each kind."""
    rng = np.random.default_rng(seed)
    a, b, shade = rng.normal(size=rows), rng.normal(size=rows), rng.choice(["red", "green", "blue"], rows)
    signal = a + 0.5 * b + (shade == "red") + 0.3 * rng.normal(size=rows)
    return pd.DataFrame(
        {
            "a": 1000 + 100 * a,
            "shade": shade,
            "b": b / 100,
            "amount": signal,
            "answer": np.where(signal > 0.3, "yes", "no"),
            "grade": np.array(["low", "mid", "top"])[np.digitize(signal, [-0.3, 0.9])],
        }
    )


def builder(outputs=1, activation=None, loss="mse", metrics=("mae",), rate=0.03, hidden=8):
    def build():
        model = keras.Sequential([layers.Dense(hidden, activation="tanh"), layers.Dense(outputs, activation)])
        model.compile(keras.optimizers.Adam(rate), loss, metrics=list(metrics))
        return model

    return build


def task(target="amount", frame=None, **settings):
    frame = table() if frame is None else frame
    kept = [target] if isinstance(target, str) else target
    others = [name for name in ("amount", "answer", "grade") if name not in kept and name in frame]
    defaults = {"build": builder(), "folds": 3, "epochs": 12, "batch_size": 16, "baselines": False}
    return kexp.Task(frame.drop(columns=others), target=target, **(defaults | settings))


def run_command(*arguments, cwd):
    return subprocess.run([*KEXP, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, timeout=240)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
