"""Timing whole processes, and printing what was found."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
PEERS = ROOT / "benchmarks" / "peers"
KEXP = Path(sys.executable).with_name("kexp")


@dataclass(frozen=True)
class Measured:
    """`megabytes` is the peak of the resident memory of the process and all its children together."""

    seconds: float
    megabytes: float
    output: str


def measure(*command: object, env: Mapping[str, str] | None = None) -> Measured:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        begun, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=errors, env=os.environ | dict(env or {}))
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
            with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(0.01 if time.perf_counter() - begun < 2 else 0.2)
        seconds = time.perf_counter() - begun
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise SystemExit(f"{command} failed:\n{errors.read()}")
        return Measured(seconds, peak / 2**20, output.read())


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(row) + " |", flush=True)
