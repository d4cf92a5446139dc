"""Whole runs of the example tasks, beside the loops that people write by hand."""

import json
import sys
from pathlib import Path

import numpy as np

from benchmarks.measure import KEXP, PEERS, ROOT, Measured, measure, print_table
from kexp import datasets

# Plain Keras is timed at these numbers of epochs, and the line through them is read off at the full number.
FEW_EPOCHS = (5, 25)


def main(scratch: Path, peers_python: Path) -> None:
    for task in ("abalone", "hr"):
        table = scratch / f"{task}.csv"
        getattr(datasets, task)().to_csv(table, index=False)
        runs = [_kexp(task, table, scratch / f"{task}-{attempt}") for attempt in range(3)]
        ours, summary = sorted(runs, key=lambda run: run[0].seconds)[1]
        epochs, best = summary["settings"]["epochs"], summary["best_epoch"]
        peers = {"Plain Keras, extrapolated": _plain_keras(task, table, epochs, best, scratch)}
        if task == "abalone":
            loop = (task, table, epochs, best, scratch)
            peers["scikit-learn's MLP"] = measure(peers_python, PEERS / "kfold.py", "sklearn", *loop)
            peers["Keras on JAX, 25 steps a call"] = measure(
                peers_python, PEERS / "kfold.py", "keras-batched", *loop, env={"KERAS_BACKEND": "jax"}
            )
        rows = [_row(name, run, ours) for name, run in {"kexp (median of 3)": ours, **peers}.items()]
        header = ["Set-up", "Whole process", "÷ kexp", "Folds alone", "÷ kexp", "Peak memory"]
        print_table(f"{task}: 4 folds × {epochs} epochs, and a refit of {best}", header, rows)
        print(f"\nCV {summary['cv']}\ntest {summary['test']}")
    _other_ways_in(scratch)


def _kexp(task: str, table: Path, out: Path) -> tuple[Measured, dict]:
    run = measure(KEXP, "run", ROOT / "experiments" / f"{task}.py", "--data", table, "--out", out)
    summary = json.loads((out / "summary.json").read_text(encoding="utf-8"))
    return Measured(run.seconds, run.megabytes, str(summary["seconds"]["training"])), summary


def _plain_keras(task: str, table: Path, epochs: int, best: int, scratch: Path) -> Measured:
    script = (sys.executable, PEERS / "kfold.py", "keras", task, table)
    runs = [measure(*script, few, max(1, few * best // epochs), scratch) for few in FEW_EPOCHS]
    whole, folds = (
        np.polyval(np.polyfit(FEW_EPOCHS, seconds, 1), epochs)
        for seconds in ([run.seconds for run in runs], [float(run.output) for run in runs])
    )
    return Measured(whole, runs[-1].megabytes, str(folds))


def _row(name: str, run: Measured, ours: Measured) -> list[str]:
    folds = float(run.output)
    times = [f"{run.seconds:.1f} s", f"{run.seconds / ours.seconds:.1f}", f"{folds:.1f} s"]
    return [name, *times, f"{folds / float(ours.output):.1f}", f"{run.megabytes:,.0f} MB"]


def _other_ways_in(scratch: Path) -> None:
    script = f"import runpy; runpy.run_path({str(ROOT / 'experiments' / 'abalone.py')!r})['task'].cross_validate()"
    digits = (KEXP, "run", ROOT / "experiments" / "digits.py")
    commands = {
        "`make abalone`": ("make", "-C", ROOT, "abalone", f"ARGS=--out {scratch / 'make'}"),
        "Abalone from Python, saving nothing": (sys.executable, "-c", script),
        "Digits, a convolutional network": (*digits, "--out", scratch / "digits"),
        "Digits with `--engine fit`": (*digits, "--engine", "fit", "--out", scratch / "digits-fit"),
        "`kexp inspect` on the HR table": (KEXP, "inspect", scratch / "hr.csv"),
        "`kexp --help`": (KEXP, "--help"),
    }
    rows = [[name, f"{measure(*command).seconds:.2f} s"] for name, command in commands.items()]
    print_table("Other ways in", ["Command", "Whole process"], rows)
