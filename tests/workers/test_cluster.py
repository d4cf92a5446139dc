"""Real Dask scheduler and worker processes on loopback, in a folder that holds none of the driver's files."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pandas as pd
import psutil
import pytest
from distributed import Client

import kexp
from tests.tasks import builder, task, wait_for

COLUMNS = ["trial", "status", "score", "best_epoch", "rate"]


class Dask:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        folder.mkdir()
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", "address.json")
        file = folder / "address.json"
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self, **environment):
        return self._start("worker", self.address, "--nthreads", "1", **environment)

    def _start(self, *command, **environment):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *command, *local]
        self.processes.append(
            psutil.Popen(command, cwd=self.folder, env=os.environ | environment, stderr=subprocess.DEVNULL)
        )
        return self.processes[-1]

    def kill(self, process):
        with contextlib.suppress(psutil.NoSuchProcess):
            for each in reversed([process, *process.children(recursive=True)]):
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
            process.wait()


@pytest.fixture
def dask(tmp_path):
    clusters = []

    def start():
        clusters.append(Dask(tmp_path / f"cluster-{len(clusters)}"))
        return clusters[-1]

    yield start
    for cluster in clusters:
        for process in cluster.processes:
            cluster.kill(process)


def build(hp):
    return builder(rate=hp.Float("rate", 1e-3, 0.3, sampling="log"))()


def ended(folder):
    journal = folder / "journal.jsonl"
    return journal.read_text().count('"result"') if journal.exists() else 0


def test_a_sweep_outlives_a_worker_and_a_scheduler_and_equals_a_local_one(dask, tmp_path):
    first, out, swept = dask(), tmp_path / "sweep", task(build=build, epochs=4)
    doomed = first.add_worker()
    with ThreadPoolExecutor(1) as background:
        sweep = background.submit(swept.tune, 500, out, prune=False, cluster=first.address)
        wait_for(lambda: ended(out) >= 1 or sweep.done())
        first.kill(doomed)
        before = ended(out)
        first.add_worker()
        wait_for(lambda: ended(out) >= before + 2 or sweep.done())
        assert not [each for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN]
        first.kill(first.scheduler)
        with pytest.raises(kexp.TrainingError, match="lost the Dask scheduler"):
            sweep.result()

    second, trials = dask(), (out / "journal.jsonl").read_text().count('"proposal"')
    worker = second.add_worker()
    with Client(second.address, set_as_default=False) as client:
        resumed = swept.tune(trials, out, prune=False, cluster=client)
        wait_for(lambda: not any(client.has_what().values()), 20)
        assert not any(client.run(lambda: "keras" in sys.modules).values())
    assert sum(child.memory_info().rss for child in worker.children(recursive=True)) < 400 * 2**20
    local = replace(swept, jobs=1).tune(trials, prune=False)
    pd.testing.assert_frame_equal(resumed.trials[COLUMNS], local.trials[COLUMNS], check_exact=True)
    assert resumed.best.history.equals(local.best.history)
    assert resumed.best.test.equals(local.best.test)


def test_a_worker_with_another_version_is_named(dask, tmp_path):
    (metadata := tmp_path / "site" / "kexp-0.0.1.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: kexp\nVersion: 0.0.1\n")
    cluster = dask()
    cluster.add_worker(PYTHONPATH=str(metadata.parent))
    with pytest.raises(kexp.InputError, match=r"worker tcp://127.0.0.1:\d+ has kexp 0.0.1; expected kexp"):
        task(cluster=cluster.address).cross_validate(tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_address_without_a_scheduler_is_refused(monkeypatch):
    monkeypatch.setattr("kexp.workers.connection.PATIENCE", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        for wrong, words in {address: "no Dask scheduler answers", "": "expected an address", 8786: "expected"}.items():
            with pytest.raises(kexp.InputError, match=words):
                task(cluster=wrong).cross_validate()


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:port", "typo://127.0.0.1:1"])
def test_a_malformed_address_gets_one_error_and_nothing_more_at_exit(address, tmp_path):
    command = [sys.executable, "-m", "kexp", "tune", "table.csv", "--target", "y", "--cluster", address]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("error:"), "Traceback" in done.stderr) == (2, 1, False)
    assert "no Dask scheduler answers" in done.stderr
