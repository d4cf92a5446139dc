"""Test error and whole-process time of the built-in model, beside CatBoost and RealMLP.

The error is RMSE for a regression, and the root of the Brier score, summed over classes, otherwise.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from quality_tables import DEVELOPMENT, TABLES, UNTOUCHED
from scipy.stats import gmean

import kexp
from kexp.results.intervals import half_widths

MODELS = {"kexp": "kexp", "catboost": "CatBoost", "realmlp": "RealMLP"}


def error_of(predictions: Path, test_rows: int) -> float:
    """The error in a `test.csv`, worked out alike for every model."""
    rows = pd.read_csv(predictions, dtype={"truth": str})
    if len(rows) != test_rows:
        sys.exit(f"{len(rows)} of {test_rows} test rows were predicted, so the errors cannot be compared.")
    chances = rows.filter(regex="^p_")
    if chances.columns.empty:
        return float(np.sqrt(np.mean((rows["prediction"] - rows["truth"].astype(float)) ** 2)))
    right = pd.get_dummies(rows["truth"], prefix="p", dtype=float)
    return float(np.sqrt((chances.sub(right, fill_value=0) ** 2).sum(axis=1).mean()))


def coverage_of(folder: Path) -> float:
    """The share of test rows inside their 90% prediction interval."""
    run = kexp.load(folder)
    return float(((run.test["truth"] - run.test["prediction"]).abs() <= half_widths(run, 0.9)[0]).mean())


def command(model: str, peers_python: Path) -> list[str | Path]:
    if model == "kexp":
        return [Path(sys.executable).with_name("kexp"), "run"]
    return [peers_python.absolute(), Path(__file__).absolute().with_name("quality_peers.py"), model]


def seconds_to_run(arguments: list[str | Path], folder: Path) -> float:
    start = time.perf_counter()
    process = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{' '.join(map(str, arguments))} failed:\n{process.stderr}")
    return time.perf_counter() - start


def measure(name: str, given: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """The models take turns, so that a change in the machine's speed meets them all."""
    table = TABLES[name]
    train, test = table.split(given.tables)
    task = ["train.csv", "--test-data", "test.csv", "--target", table.target, "--kind", table.kind]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        train.to_csv(folder / "train.csv", index=False)
        test.to_csv(folder / "test.csv", index=False)
        for seed in given.seeds:
            for model in given.models:
                out = folder / f"{model}-{seed}"
                arguments = [*command(model, given.peers_python), *task, "--seed", str(seed), "--out", out]
                seconds = seconds_to_run(arguments, folder)
                error = error_of(out / "test.csv", len(test))
                yield {
                    "table": name,
                    "rows": len(train),
                    "model": model,
                    "seed": seed,
                    "error": error,
                    "seconds": seconds,
                    "coverage": coverage_of(out) if (model, table.kind) == ("kexp", "regression") else None,
                }


def markdown(results: pd.DataFrame) -> str:
    """Errors are geometric means over the seeds, and seconds are means."""
    errors = results.pivot_table("error", "table", "model", gmean, sort=False)
    seconds = results.pivot_table("seconds", "table", "model", "mean", sort=False)
    peers = [model for model in errors if model != "kexp" and "kexp" in errors]
    cells = pd.DataFrame({"Training rows": results.groupby("table", sort=False)["rows"].first().map("{:,}".format)})
    overall = [""]
    for model in errors:
        cells[MODELS[model]] = errors[model].map("{:.5g}".format) + seconds[model].map(" ({:.1f} s)".format)
        overall.append(f"({seconds[model].sum():.1f} s)")
    for peer in peers:
        ratios = errors["kexp"] / errors[peer]
        cells[f"kexp ÷ {MODELS[peer]}"] = ratios.map("{:.3f}".format)
        overall.append(f"**{gmean(ratios):.3f}** (time {seconds['kexp'].sum() / seconds[peer].sum():.2f})")
    lines = [["Table", *cells], ["---"] * (len(overall) + 1), *cells.itertuples(), ["**All**", *overall]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, required=True, help="the folder that holds seed/ and tables/")
    parser.add_argument("--peers-python", type=Path, default=sys.executable, help="a Python with the peers")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES), help="tables to run")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--results", type=Path, default="runs/quality.jsonl", help="each result is added here")
    return parser.parse_args()


def main() -> None:
    given, results = options(), []
    given.results.parent.mkdir(parents=True, exist_ok=True)
    for name in given.only:
        for result in measure(name, given):
            results.append(result)
            print(json.dumps(result), file=sys.stderr)
            with given.results.open("a") as journal:
                print(json.dumps(result), file=journal)
    for title, tables in (("Tables the rules were chosen on", DEVELOPMENT), ("Untouched tables", UNTOUCHED)):
        if chosen := [result for result in results if result["table"] in tables]:
            print(f"### {title}\n\n{markdown(pd.DataFrame(chosen))}\n")
    for table, coverage in pd.DataFrame(results).dropna().groupby("table")["coverage"].mean().items():
        print(f"90% intervals cover {coverage:.1%} of the test rows of {table}.")


if __name__ == "__main__":
    main()
