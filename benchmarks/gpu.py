"""`make bench-gpu`: a stacked sweep on JAX, beside stock `fit` on the same GPU."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import kexp
from benchmarks.measure import KEXP, PEERS, ROOT, measure, print_table

FEW_EPOCHS = (2, 12)


def main(scratch: Path) -> None:
    os.environ["KERAS_BACKEND"] = "jax"
    probe = [sys.executable, "-c", "import jax; device = jax.devices()[0]; print(device.platform, device.device_kind)"]
    platform, _, device = subprocess.check_output(probe, text=True).strip().partition(" ")
    if platform == "cpu":
        sys.exit("JAX finds no GPU here.")
    grid = ROOT / "benchmarks" / "abalone_grid.py"
    whole = measure(KEXP, "tune", grid, "--search", "grid", "--out", scratch / "sweep").seconds
    sweep = kexp.load_sweep(scratch / "sweep")
    steps_an_epoch = (-(-sweep.best.folds.n_train // 16)).sum()
    steps = steps_an_epoch * sweep.trials.epochs[sweep.trials.status == "done"].sum()

    kexp.datasets.abalone().to_csv(table := scratch / "abalone.csv", index=False)
    loop = (sys.executable, PEERS / "kfold.py", "keras", "abalone", table)
    few, more = (float(measure(*loop, epochs, 1, scratch).output) for epochs in FEW_EPOCHS)
    stock = steps_an_epoch * (FEW_EPOCHS[1] - FEW_EPOCHS[0]) / (more - few)

    times = {"Whole process": whole, "To the last trial's end": sweep.trials.finished.max()}
    rows = [[name, f"{s:.1f} s", f"{steps / s:,.0f}", f"{steps / s / stock:,.0f}"] for name, s in times.items()]
    header = ["Set-up", "Time", "Model-steps a second", "× `fit`"]
    print_table(f"{len(sweep.trials)} trials on {device}", header, [*rows, ["Stock `fit`", "", f"{stock:,.0f}", "1"]])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
