"""Large tables: reading and encoding beside pandas and scikit-learn, training, and predicting."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import KEXP, ROOT, measure, print_table
from kexp.io.writing import write_table

TIMED = "import sys, time\n{imports}\nbegun = time.perf_counter()\n{work}\nprint(time.perf_counter() - begun)"
OURS = TIMED.format(
    imports="""
import numpy as np
from kexp.data.encoding import plan_layout
from kexp.data.dataset import load_dataset
from kexp.settings import Settings""",
    work="""
sample = load_dataset(sys.argv[1], Settings(target="y"))
rows = np.arange(len(sample))
plan_layout(sample, rows, "standard").fit(sample.features, rows).transform(sample.features)""",
)
BARE = TIMED.format(
    imports="""
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler""",
    work="""
make_column_transformer(
    (StandardScaler(), make_column_selector(dtype_include="number")),
    (OneHotEncoder(sparse_output=False), make_column_selector(dtype_exclude="number")),
).fit_transform(pd.read_csv(sys.argv[1]).drop(columns="y"))""",
)


def main(scratch: Path, peers_python: Path) -> None:
    reading, training = [], []
    for rows, categories in ((100_000, 5), (1_000_000, 5), (1_000_000, 0)):
        write_table(_table(rows, categories), table := scratch / "table.csv")
        ours, bare = (float(measure(sys.executable, "-c", script, table).output) for script in (OURS, BARE))
        reading.append([f"{rows:,}", str(categories), f"{ours:.2f} s", f"{bare:.2f} s", f"{ours / bare:.2f}"])
        if categories:
            training.append([f"{rows:,}", *_train_and_predict(table, rows, scratch / f"run-{rows}")])
    print_table(
        "Reading and encoding 50 columns", ["Rows", "Categories", "kexp", "pandas, scikit-learn", "Ratio"], reading
    )
    header = ["Rows", "Run", "Folds alone", "Run's memory", "Predict", "Predict's memory"]
    print_table("A 64-64 model, 4 folds × 3 epochs at batch 256, with baselines", header, training)


def _table(rows: int, categories: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 50 - categories)).round(4)).add_prefix("x")
    for number in range(categories):
        table[f"c{number}"] = pd.Categorical.from_codes(
            random.integers(4, size=rows), ["north", "south", "east", "west"]
        )
    return table.assign(y=(table.x0 * table.x1 + table.x2 + random.normal(size=rows)).round(4))


def _train_and_predict(table: Path, rows: int, out: Path) -> list[str]:
    experiment = out.with_suffix(".py")
    abalone = (ROOT / "experiments" / "abalone.py").read_text(encoding="utf-8")
    experiment.write_text(abalone.replace("kexp.datasets.abalone", repr(str(table))), encoding="utf-8")
    run = measure(KEXP, "run", experiment, "--target", "y", "--epochs", 3, "--batch-size", 256, "--out", out)
    folds = json.loads((out / "summary.json").read_text(encoding="utf-8"))["seconds"]["training"]
    predict = measure(KEXP, "predict", out, table, "-o", out.with_suffix(".csv"))
    trained = [f"{run.seconds:.0f} s", f"{folds:.1f} s", f"{run.megabytes:,.0f} MB"]
    return [*trained, f"{predict.seconds:.1f} s", f"{predict.megabytes:,.0f} MB"]
