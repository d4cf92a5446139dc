"""A sweep on two Dask workers beside two local ones, and what a trial costs the driver. All on loopback."""

import json
import os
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
TRIALS, TURNS = 40, 2
# Workers that only wait, to see how many trials a second the driver can hand out and record.
IDLE_WORKERS, IDLE_SECONDS = 200, 2


def main(scratch: Path, peers_python: Path) -> None:
    seconds: dict[str, list[float]] = {"Local": [], "Dask": []}
    for turn in range(TURNS):
        sweep = (*SWEEP, "--trials", TRIALS, "--out")
        seconds["Local"].append(measure(*sweep, scratch / f"local-{turn}", "--jobs", 2).seconds)
        with _cluster(scratch / f"scheduler-{turn}.json", 2, "--nthreads", "1") as (address, _):
            seconds["Dask"].append(measure(*sweep, scratch / f"dask-{turn}", "--cluster", address).seconds)
    rows = [
        [name, ", ".join(f"{s:.0f} s" for s in each), f"{sum(seconds['Local']) / sum(each):.0%}"]
        for name, each in seconds.items()
    ]
    print_table(f"{TRIALS} trials on two workers, in turns", ["Workers", "Whole process", "Throughput"], rows)

    os.environ["TRIAL_SECONDS"] = str(IDLE_SECONDS)
    idle = ("--nthreads", str(IDLE_WORKERS), "--no-nanny", "--preload", "benchmarks.idle_worker")
    with _cluster(scratch / "idle.json", 1, *idle) as (address, scheduler):
        costs = _costs(address, scheduler, scratch / "idle")
    trial = pd.read_csv(scratch / "local-0" / "trials.csv").seconds.mean()
    rows = [[name, f"{cost * 1000:.1f} ms", f"{trial / cost:,.0f}"] for name, cost in costs.items()]
    print_table(
        f"A trial, with {IDLE_WORKERS} idle workers", ["", "Time", f"Workers fed at {trial:.1f} s a trial"], rows
    )


@contextmanager
def _cluster(file: Path, workers: int, *flags: str) -> Iterator[tuple[str, psutil.Process]]:
    started = []
    local = ("--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    try:
        for command in (("scheduler", "--port", "0"), ("worker", "--nworkers", str(workers), *flags)):
            started.append(psutil.Popen([sys.executable, "-m", "dask", *command, *local], stderr=subprocess.DEVNULL))
        with Client(scheduler_file=str(file)) as client:
            client.wait_for_workers(workers, timeout=60)
        yield json.loads(file.read_text())["address"], started[0]
    finally:
        for process in reversed(started):
            process.terminate()
            process.wait()


def _costs(address: str, scheduler: psutil.Process, out: Path) -> dict[str, float]:
    """Seconds for each of trials 200 to 1,000, while new ones are still being proposed."""
    command = (*SWEEP, "--trials", 100_000, "--cluster", address, "--out", out)
    driver = psutil.Popen(list(map(str, command)), stderr=subprocess.DEVNULL)

    def spent_by(trials: int) -> tuple[int, pd.Series]:
        while (ended := len(list(out.glob("histories/*.csv")))) < trials and driver.poll() is None:
            time.sleep(0.5)
        groups = {
            "The driver": [driver],
            "Its process that calls the builder": driver.children(),
            "The scheduler": [scheduler],
        }
        cpu = {f"{name}, CPU": sum(sum(each.cpu_times()[:2]) for each in group) for name, group in groups.items()}
        return ended, pd.Series({**cpu, "From one trial's end to the next": time.monotonic()})

    try:
        (few, before), (many, after) = spent_by(200), spent_by(1000)
        return dict((after - before) / (many - few))
    finally:
        driver.terminate()
        driver.wait()
