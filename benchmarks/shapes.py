"""Tables and models of many shapes: `task.cross_validate()` beside a hand-written `fit` loop doing the same work.

The loop is timed for three epochs of one fold, and scaled to the epochs that kexp's folds and refit ran.
"""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
from keras import layers

import kexp
from benchmarks.measure import print_table


def dense(width: int, after: Callable[[], Sequence[keras.Layer]] = list) -> Callable[[], list[keras.Layer]]:
    return lambda: [layer for _ in range(2) for layer in (layers.Dense(width, activation="relu"), *after())]


def embedded() -> list[keras.Layer]:
    return [layers.Embedding(5000, 16), layers.Flatten(), layers.Dense(64, activation="relu")]


def convolved(kind: type, filters: int) -> Callable[[], list[keras.Layer]]:
    return lambda: [*(kind(filters, 3, strides=2, activation="relu") for _ in range(2)), layers.Flatten()]


@dataclass(frozen=True)
class Case:
    hidden: Callable[[], list[keras.Layer]] = dense(64)
    rows: int = 6000
    row: tuple[int, ...] = (24,)
    classes: int = 3
    batch_size: int = 32
    folds: int = 4
    epochs: int = 30
    callbacks: Callable[[], list[keras.callbacks.Callback]] = list

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(1)
        x = rng.standard_normal((self.rows, *self.row), dtype="float32")
        flat = x.reshape(self.rows, -1)
        y = (flat @ rng.normal(size=(flat.shape[1], self.classes)) + rng.normal(size=(self.rows, self.classes))).argmax(
            1
        )
        y[: self.classes * 5] = np.arange(self.classes * 5) % self.classes  # so that no class is missing
        return (np.clip(x * 800 + 2500, 0, 4999).round() if self.hidden is embedded else x), y

    def build(self) -> keras.Model:
        model = keras.Sequential([*self.hidden(), layers.Dense(self.classes, activation="softmax")])
        model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
        return model


CASES = {
    "Width 32": Case(dense(32)),
    "Width 64": Case(),
    "Width 128": Case(dense(128)),
    "Width 256": Case(dense(256), epochs=15),
    "Width 1,024": Case(dense(1024), rows=2000, epochs=5),
    "Dropout": Case(dense(64, lambda: [layers.Dropout(0.2)])),
    "BatchNormalization": Case(dense(64, lambda: [layers.BatchNormalization()])),
    "Early stopping": Case(epochs=200, callbacks=lambda: [keras.callbacks.EarlyStopping(patience=5)]),
    "An embedding of 5,000 × 16": Case(embedded, epochs=10),
    "1-D convolutions, 48 × 4": Case(convolved(layers.Conv1D, 16), row=(48, 4), epochs=10),
    "2-D convolutions, 12 × 12": Case(convolved(layers.Conv2D, 8), row=(12, 12, 1), epochs=10),
    "2-D convolutions, 28 × 28": Case(convolved(layers.Conv2D, 32), row=(28, 28, 1), rows=3000, epochs=5),
    "Batch 8": Case(batch_size=8, epochs=15),
    "Batch 512": Case(batch_size=512, rows=30_000),
    "Batch 4,096": Case(batch_size=4096, rows=100_000, epochs=10),
    "Batch 4,096, width 512": Case(dense(512), batch_size=4096, rows=30_000, epochs=3),
    "2,000 columns": Case(row=(2000,), rows=3000, epochs=10),
    "200 classes": Case(classes=200, rows=12_000, epochs=10),
    "20 folds": Case(folds=20, epochs=10),
    "60 rows, 3 epochs": Case(rows=60, epochs=3),
    "A million rows": Case(rows=1_000_000, batch_size=256, epochs=2),
}


def main(scratch: Path, peers_python: Path, names: Sequence[str] = tuple(CASES)) -> None:
    _compared(CASES["60 rows, 3 epochs"])  # pays for both sides' imports
    header = ["Case", "Engine", "A step on one core", "Training", "× `fit`", "Whole call", "× `fit`"]
    print_table("Shapes", header, ([name, *_compared(CASES[name])] for name in names))


def _compared(case: Case) -> list[str]:
    x, y = case.arrays()
    settings = {name: getattr(case, name) for name in ("batch_size", "folds", "epochs")}
    task = kexp.Task((x, y), build=case.build, callbacks=case.callbacks(), baselines=False, test_size=0, **settings)
    begun = time.perf_counter()
    run = task.cross_validate()
    whole, training = time.perf_counter() - begun, run.summary["seconds"]["training"]
    setting_up, epoch = _fit(case, x, y, run.folds.n_train[0])
    refit = run.best_epoch * case.folds / (case.folds - 1)
    fit_training = case.folds * setting_up + len(run.history) * epoch
    fit_whole = fit_training + setting_up + refit * epoch
    step = training * kexp.startup.cores() / (len(run.history) * -(-run.folds.n_train[0] // case.batch_size))
    times = [f"{training:.1f} s", f"{fit_training / training:.1f}", f"{whole:.1f} s", f"{fit_whole / whole:.1f}"]
    return [run.summary["engine"], f"{step * 1e6:,.0f} µs", *times]


def _fit(case: Case, x: np.ndarray, y: np.ndarray, cut: int) -> tuple[float, float]:
    """The seconds to set a fold up, and of each epoch after that."""
    ticks = [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ticks.append(time.perf_counter()))
    model, validation = case.build(), (x[cut:], y[cut:])
    model.fit(x[:cut], y[:cut], case.batch_size, 3, verbose=0, validation_data=validation, callbacks=[clock])
    first, *later = np.diff(ticks)
    return first - min(later), min(later)


if __name__ == "__main__":
    main(Path(), Path(), sys.argv[1:] or tuple(CASES))
