"""The commands that read tables and results, and their Python calls, on generated tables of very different shapes."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import pandas as pd

import kexp
from benchmarks.measure import KEXP, measure, print_table

# Rows, number columns, and classes or 0 for a regression.
TABLES = {
    "40 rows": (40, 3, 0),
    "400,000 rows": (400_000, 8, 0),
    "40,000 rows, 150 classes": (40_000, 8, 150),
    "3,000 rows, 1,500 columns": (3000, 1500, 0),
}


def main(scratch: Path, peers_python: Path) -> None:
    measured = {name: _seconds(_table(*shape), scratch / f"commands-{name}") for name, shape in TABLES.items()}
    rows = [[call, *(f"{s:.2f} s" for s in seconds)] for call, seconds in pd.DataFrame(measured).iterrows()]
    print_table("Commands and calls", ["", *TABLES], rows)


def _table(rows: int, numbers: int, classes: int) -> pd.DataFrame:
    random = np.random.default_rng(3)
    table = pd.DataFrame(random.normal(size=(rows, numbers)).round(3)).add_prefix("x")
    signal = table.x0 + table.x1 * table.x2 + random.normal(size=rows)
    return table.assign(
        town=pd.Series(random.integers(min(rows // 10, 300), size=rows)).map("town {}".format),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=rows), "D"),
        y=pd.qcut(signal, classes, labels=False).map("class {}".format) if classes else signal,
    )


def _build(outputs: int, kind: str) -> keras.Model:
    activation, loss = (None, "mse") if kind == "regression" else ("softmax", "sparse_categorical_crossentropy")
    model = keras.Sequential([keras.layers.Dense(16, "relu"), keras.layers.Dense(outputs, activation)])
    model.compile("adam", loss)
    return model


def _seconds(frame: pd.DataFrame, folder: Path) -> dict[str, float]:
    folder.mkdir()
    table, run, copy = folder / "table.csv", folder / "run", folder / "copy"
    frame.to_csv(table, index=False)
    kexp.Task(table, target="y", build=_build, epochs=2, batch_size=256, baselines=False).cross_validate(run)
    shutil.copytree(run, copy)
    commands = {
        "inspect": [table],
        "new": [folder / "new.py", "--data", table, "--target", "y"],
        "compare": [run, copy, "--plot", folder / "curves.png"],
        "report": [run],
        "predict": [run, table, "-o", folder / "predicted.csv"],
        "ls": [folder],
    }
    calls = {
        "kexp.load": lambda: kexp.load(run),
        "kexp.compare": lambda: kexp.compare(run, copy),
        "run.predict": lambda: kexp.load(run).predict(table),
        "run.save": lambda: kexp.load(run).save(folder / "saved"),
    }
    seconds = {f"`kexp {name}`": measure(KEXP, name, *words).seconds for name, words in commands.items()}
    return seconds | {f"`{name}`": _timed(call) for name, call in calls.items()}


def _timed(call: Callable[[], object]) -> float:
    begun = time.perf_counter()
    call()
    return time.perf_counter() - begun
