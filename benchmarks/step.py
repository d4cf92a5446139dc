"""The abalone model's step and compile, with its loop fused into one kernel and without. The two take turns."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import print_table
from experiments.abalone import task
from kexp.crossval.study import plan_study
from kexp.training import tensorflow_loop

TURNS, EPOCHS = 5, 100


def main(scratch: Path, peers_python: Path) -> None:
    can_fuse = tensorflow_loop._compiler.can_fuse
    loops = {"Fused": can_fuse, "Not fused": False}
    measured = [{"loop": name, **_measured(fuse)} for _ in range(TURNS) for name, fuse in loops.items()]
    tensorflow_loop._compiler.can_fuse = can_fuse
    medians = pd.DataFrame(measured).groupby("loop").median()
    rows = [
        [name, f"{row.step * 1e6:.1f} µs", f"{row.rest * 1e6:,.0f} µs", f"{row.start:.2f} s"]
        for name, row in medians.iterrows()
    ]
    print_table("The abalone step", ["Loop", "A step", "The rest of an epoch", "Build, trace and compile"], rows)


def _measured(fuse: bool) -> dict[str, float]:
    tensorflow_loop._compiler.can_fuse = fuse
    problem, begun = task._problem(), time.perf_counter()
    study, _ = plan_study(problem)
    start, fold = time.perf_counter() - begun, study.split.folds[0]
    rows = study.encode(fold)
    built = study.trainer.prepared(study.member(fold), rows)
    epoch = study.trainer.program(built, rows).bind(built.model, rows)
    steps, left = divmod(len(rows.train), task.batch_size)
    whole, rest = (_seconds(epoch, order) for order in (rows.train, rows.train[:left]))
    return {"step": (whole - rest) / steps, "rest": rest, "start": start}


def _seconds(epoch: Callable[[np.ndarray], object], order: np.ndarray) -> float:
    begun = time.perf_counter()
    for _ in range(EPOCHS):
        epoch(order)
    return (time.perf_counter() - begun) / EPOCHS
