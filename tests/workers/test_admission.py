"""Who is let into a cluster's pool, with a stand-in for Dask's client that answers as its workers would."""

import os
import platform
from importlib.metadata import version
from types import SimpleNamespace

import pytest

import kexp
from kexp.report.progress import Display
from kexp.workers.cluster import FEW_WORKERS, Cluster, joined
from kexp.workers.pool import WorkerLost


class Client:
    status, scheduler = "running", SimpleNamespace(address="tcp://head")

    def __init__(self):
        self.workers = {}

    def join(self, address, threads=1, machine="a", gpus="0", answer=None):
        self.workers[address] = SimpleNamespace(threads=threads, machine=machine, gpus=gpus, answer=answer)

    def nthreads(self):
        return {address: worker.threads for address, worker in self.workers.items()}

    def run(self, function, *arguments, workers, **_):
        worker = self.workers[workers[0]]
        own = {platform.node: worker.machine, os.getenv: worker.gpus, version: worker.answer}
        return {workers[0]: own.get(function) or function(*arguments)}

    def run_on_scheduler(self, function, *arguments):
        return function(*arguments)

    def submit(self, *_, **__):
        return object()


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr("kexp.workers.cluster.ROLL_CALL", -1)
    return Cluster(Client(), None, Display())


def test_a_gpu_goes_to_one_worker_of_one_thread_and_passes_on_when_that_leaves(cluster):
    def with_gpu():
        return [slot.address for slot in cluster.workers() if slot.accelerator]

    cluster.client.join("threaded", threads=2)
    cluster.client.join("first")
    cluster.client.join("same GPU")
    cluster.client.join("next GPU", gpus="1")
    cluster.client.join("next machine", machine="b")
    assert with_gpu() == ["first", "next GPU", "next machine"]
    cluster.client.join("late")
    assert with_gpu() == ["first", "next GPU", "next machine"]
    del cluster.client.workers["first"]
    cluster.client.join("heir")
    assert with_gpu() == ["next GPU", "next machine", "heir"]


@pytest.mark.parametrize(
    ("answer", "words"), [("0.0.1", "has kexp 0.0.1"), (ImportError(), "has no kexp"), (OSError(), "does not answer")]
)
def test_a_misfit_is_an_error_at_the_start_and_is_left_out_later(cluster, capsys, answer, words):
    cluster.client.join("fit")
    cluster.client.join("misfit", answer=answer)
    with pytest.raises(kexp.InputError, match=f"worker misfit {words}"):
        cluster.workers()

    late = Cluster(cluster.client, None, Display())
    late.under_way = True
    assert [slot.address for _ in range(2) for slot in late.workers()] == ["fit", "fit"]
    assert capsys.readouterr().err.count(f"left out: the Dask worker misfit {words}") == 1


def test_a_task_whose_worker_left_is_let_go(cluster):
    cluster.client.join("only")
    [slot], released = cluster.workers(), []
    never_done = SimpleNamespace(add_done_callback=lambda _: None, release=lambda: released.append(True))
    cluster.client.submit = lambda *_, **__: never_done
    cluster.client.workers.clear()
    with pytest.raises(WorkerLost):
        slot.call(len)
    assert released


def test_quick_calls_stay_on_the_driver_if_workers_are_many_or_the_idle_one_is_lost(cluster):
    tries = []

    def lost(*_, **__):
        tries.append(True)
        raise WorkerLost

    cluster._local = SimpleNamespace(call=lambda *_, **__: "driver")
    idle = SimpleNamespace(call=lambda *_, **__: "worker")
    cluster.client.join("few", threads=FEW_WORKERS)
    assert cluster.nearby(idle).call(len) == "worker"
    covered = cluster.nearby(SimpleNamespace(call=lost))
    assert (covered.call(len), covered.call(len), len(tries)) == ("driver", "driver", 1)
    cluster.client.join("one more")
    assert cluster.nearby(idle).call(len) == "driver"


def test_workers_started_early_are_let_go_if_the_task_wants_fewer(cluster):
    cluster.client.join("large", threads=3)
    slots = cluster.workers()
    with joined(cluster, 2, Display()) as taken:
        assert taken.workers() == slots[:2]
    assert [slot._process is not None for slot in slots] == [True, True, False]
