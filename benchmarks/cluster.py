"""A sweep on two Dask workers beside two local ones, and what a trial costs the driver. All on loopback."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import psutil
from distributed import Client

from benchmarks.measure import KEXP, ROOT, measure, print_table

SWEEP = (KEXP, "tune", ROOT / "benchmarks" / "abalone_sweep.py", "--no-prune")
TRIALS = 40
# Trials with the usual amount to record and next to nothing to train, so that waiting adds little to their cost.
SHORT = ("--batch-size", 4096, "--set", "width_1=16", "--set", "width_2=16")


def main(scratch: Path, peers_python: Path) -> None:
    local = measure(*SWEEP, "--trials", TRIALS, "--jobs", 2, "--out", scratch / "local").seconds
    with _two_workers(scratch) as (address, scheduler):
        remote = measure(*SWEEP, "--trials", TRIALS, "--cluster", address, "--out", scratch / "remote").seconds
        costs = _costs(address, scheduler, scratch / "short")
    rows = [
        [name, f"{seconds:.0f} s", f"{local / seconds:.0%}"] for name, seconds in (("Local", local), ("Dask", remote))
    ]
    print_table(f"{TRIALS} trials on two workers", ["Workers", "Whole process", "Throughput"], rows)
    trial = pd.read_csv(scratch / "remote" / "trials.csv").seconds.median()
    rows = [[name, f"{cost * 1000:.1f} ms", f"{trial / cost:,.0f}"] for name, cost in costs.items()]
    print_table(f"What a trial of {trial:.1f} s costs", ["Process", "CPU time", "Workers that it can feed"], rows)


@contextmanager
def _two_workers(scratch: Path) -> Iterator[tuple[str, psutil.Process]]:
    file, started = scratch / "scheduler.json", []
    local = ("--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    try:
        for command in (("scheduler", "--port", "0"), ("worker", "--nworkers", "2", "--nthreads", "1")):
            started.append(psutil.Popen([sys.executable, "-m", "dask", *command, *local], stderr=subprocess.DEVNULL))
        with Client(scheduler_file=str(file)) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads(file.read_text())["address"], started[0]
    finally:
        for process in reversed(started):
            process.terminate()
            process.wait()


def _costs(address: str, scheduler: psutil.Process, out: Path) -> dict[str, float]:
    """CPU seconds for each of trials 20 to 120, while new ones are still being proposed."""
    command = (*SWEEP, *SHORT, "--trials", 1000, "--cluster", address, "--out", out)
    driver = psutil.Popen(list(map(str, command)), stderr=subprocess.DEVNULL)

    def spent_by(trials: int) -> pd.Series:
        while len(list(out.glob("histories/*.csv"))) < trials and driver.poll() is None:
            time.sleep(0.05)
        groups = {"The driver, with its one process": [driver, *driver.children()], "The scheduler": [scheduler]}
        return pd.Series({name: sum(sum(each.cpu_times()[:2]) for each in group) for name, group in groups.items()})

    try:
        before = spent_by(20)
        return dict((spent_by(120) - before) / 100)
    finally:
        driver.terminate()
        driver.wait()
