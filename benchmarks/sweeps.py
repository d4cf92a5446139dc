"""Sweeps: trials a minute beside keras-tuner, what pruning loses, memory, and a fixed minute beside Optuna."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import KEXP, PEERS, ROOT, Measured, measure, print_table
from kexp import datasets
from kexp.data.dataset import load_dataset
from kexp.data.encoding import plan_layout
from kexp.data.splits import split_rows
from kexp.data.target import describe_target
from kexp.settings import Settings

TRIALS = 60


def main(scratch: Path, peers_python: Path) -> None:
    _rate(scratch)
    _pruning(scratch)
    _memory(scratch)
    _one_minute(scratch, peers_python)


def _tune(out: Path, *flags: object) -> tuple[Measured, pd.DataFrame]:
    run = measure(KEXP, "tune", ROOT / "benchmarks" / "abalone_sweep.py", "--out", out, *flags)
    return run, pd.read_csv(out / "trials.csv")


def _best(trials: pd.DataFrame) -> float:
    return trials.score[trials.status == "done"].min()


def _rate(scratch: Path) -> None:
    datasets.abalone().to_csv(table := scratch / "abalone.csv", index=False)
    stock = measure(sys.executable, PEERS / "stock_tuner.py", table, 1, scratch / "stock")
    stock_seconds = stock.seconds + (TRIALS - 1) * float(stock.output.split()[-1])
    rows = [
        ["keras-tuner, from one trial", f"{stock_seconds:,.0f} s", f"{60 * TRIALS / stock_seconds:.2f}", "1", "", ""]
    ]
    for name, flag in {"kexp, `--no-prune`": "--no-prune", "kexp": "--prune"}.items():
        run, trials = _tune(scratch / flag, "--trials", TRIALS, flag)
        speed = [f"{run.seconds:.0f} s", f"{60 * TRIALS / run.seconds:.1f}", f"{stock_seconds / run.seconds:.0f}"]
        rows.append([name, *speed, str((trials.status == "pruned").sum()), f"{_best(trials):.4f}"])
    header = ["Set-up", "Whole process", "Trials a minute", "× keras-tuner", "Pruned", "Best MAE"]
    print_table(f"Abalone, {TRIALS} trials of 4 folds × 100 epochs", header, rows)


def _pruning(scratch: Path) -> None:
    rows = []
    for seed in (1, 2, 3):
        flags = ("--trials", 30, "--seed", seed, "--split-seed", seed, "--no-baselines")
        full, pruned = (_tune(scratch / f"{seed}{flag}", *flags, flag)[1] for flag in ("--no-prune", "--prune"))
        scores = [f"{_best(full):.4f}", f"{_best(pruned):.4f}", f"{_best(pruned) / _best(full) - 1:.2%}"]
        rows.append([str(seed), str((pruned.status == "pruned").sum()), *scores])
    print_table(
        "What pruning loses, in 30 trials", ["Seed", "Pruned", "Best MAE in full", "With pruning", "Loss"], rows
    )


def _memory(scratch: Path) -> None:
    runs = {count: _tune(scratch / f"memory-{count}", "--trials", count)[0] for count in (30, 300)}
    rows = [[str(count), f"{run.megabytes:,.0f} MB"] for count, run in runs.items()]
    print_table("Memory of all processes", ["Trials", "Peak"], rows)


def _one_minute(scratch: Path, peers_python: Path) -> None:
    _save_folds(folds := scratch / "folds.npz")
    ours, trials = _tune(scratch / "minute", "--time-limit", 58)
    optuna = measure(peers_python, PEERS / "optuna_mlp.py", folds, 60, 0)
    count, best = optuna.output.split()
    rows = [
        ["kexp, `--time-limit 58`", f"{ours.seconds:.0f} s", str(len(trials)), f"{_best(trials):.4f}"],
        ["Optuna with scikit-learn's MLP", f"{optuna.seconds:.0f} s", count, f"{float(best):.4f}"],
    ]
    print_table("A minute, on the same folds and cores", ["Set-up", "Whole process", "Trials", "Best MAE"], rows)


def _save_folds(path: Path) -> None:
    """kexp's own folds, so that the two best scores differ by the search alone."""
    settings = Settings(target="Age", folds=4)
    sample = load_dataset(datasets.abalone, settings)
    split = split_rows(sample, describe_target(sample, "regression"), settings)
    layout, y, arrays = plan_layout(sample, split.train, "standard"), sample.truth["Age"].to_numpy(np.float32), []
    for fold in split.folds:
        x = layout.fit(sample.features, fold.train).transform(sample.features)
        arrays += [x[fold.train], y[fold.train], x[fold.validation], y[fold.validation]]
    np.savez(path, *arrays)
