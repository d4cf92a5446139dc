"""A Dask cluster as a pool: a worker for each of its threads, as they come and go."""

import pickle
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import cloudpickle

from kexp.errors import ClusterLost, InputError, is_users
from kexp.workers import relay
from kexp.workers.connection import PATIENCE, check_scheduler, connected, misfits
from kexp.workers.pool import Parcel, T, Worker, WorkerDied, WorkerLost
from kexp.workers.processes import Process

if TYPE_CHECKING:
    from kexp.report.progress import Display

# Seconds between looks at who is in the cluster.
ROLL_CALL = 0.5


class Cluster:
    """Uses at `most` this many threads. The study goes to the scheduler once, and from there to each machine."""

    def __init__(self, client: Any, most: int | None, local: Process, display: "Display") -> None:
        self.client, self.name, self.address = client, uuid.uuid4().hex, client.scheduler.address
        self.parcel: Any = None
        self.interrupted = threading.Event()
        self._most, self._local, self._display = most, local, display
        self._slots: list[_Slot] = []
        self._busy: set[_Slot] = set()
        self._known: set[str] = set()
        self._lock, self._called = threading.RLock(), -ROLL_CALL
        self._had_workers, self._waiting = False, False

    def hold(self, study: Any) -> None:
        with _own_modules_by_value():
            self._local.parcel = parcel = Parcel.of(study)
        with self.reachable(), warnings.catch_warnings(action="ignore"):  # of a large task, which this one has to be
            self.parcel = parcel.backend, self.client.submit(bytes, parcel.content, key=f"study-{uuid.uuid4().hex}")
        self.interrupted = threading.Event()

    def workers(self) -> Sequence["_Slot"]:
        with self._lock, self.reachable():
            if time.monotonic() > self._called + ROLL_CALL:
                self._call_the_roll()
                self._called = time.monotonic()
            return self._slots[: self._most]

    def nearby(self, idle: Worker) -> Worker:
        return self._local

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """On whichever worker is free, and on another if that one is lost."""
        while True:
            slot = self._free_slot()
            try:
                slot.ready()
                return slot.call(function, *arguments)
            except WorkerLost:
                continue
            finally:
                self._busy.remove(slot)

    def interrupt(self) -> None:
        if not self.interrupted.is_set():
            self.interrupted.set()
            self._local.interrupt()
            with suppress(Exception):  # a cluster that is gone has nothing left to stop
                if self.client.status == "running":
                    self.client.run(relay.stop, self.name, on_error="ignore", callback_timeout=PATIENCE)

    def close(self) -> None:
        """Leave nothing on a cluster whose client lives on."""
        self.interrupt()
        for slot in self._slots:
            slot.release()
        self.parcel = None

    @contextmanager
    def reachable(self) -> Iterator[None]:
        from distributed.client import ClosedClientError, FutureCancelledError

        try:
            if self.client.status != "running":
                raise ConnectionError
            yield
        except (OSError, ClosedClientError, FutureCancelledError):
            raise ClusterLost(f"lost the Dask scheduler at {self.address}. Start it again.") from None

    def _free_slot(self) -> "_Slot":
        while not self.interrupted.is_set():
            with self._lock:
                for slot in (slot for slot in self.workers() if slot not in self._busy):
                    self._busy.add(slot)
                    return slot
            time.sleep(0.05)
        raise CancelledError

    def _call_the_roll(self) -> None:
        threads = self.client.nthreads()
        self._known &= set(threads)
        self._slots = [slot for slot in self._slots if slot.address in threads]
        if newcomers := self._admitted([address for address in threads if address not in self._known]):
            # Spread over the machines, in case not all are used. A GPU goes only to a worker of one thread.
            turns = sorted((turn, address) for address in newcomers for turn in range(threads[address]))
            self._slots += [_Slot(self, address, accelerator=threads[address] == 1) for _, address in turns]
        for slot in self._slots[: self._most]:
            slot.start()
        if not self._slots and not self._waiting:
            self._display.say(f"Waiting for a worker to join {self.address}.", "note: ", "dim")
        self._waiting = not self._slots

    def _admitted(self, addresses: Sequence[str]) -> list[str]:
        """A misfit is an error at the start. One that joins work under way is left out."""
        problems = misfits(self.client, addresses) if addresses else {}
        for problem in filter(None, problems.values()):
            if not self._had_workers:
                raise InputError(problem)
            self._display.say(f"left out: {problem}", "warning: ", "yellow")
        if problems and not self._had_workers:
            check_scheduler(self.client)
            self._had_workers = True
        self._known |= set(problems)
        return [address for address, problem in problems.items() if problem is None]


class _Slot:
    """One thread of a Dask worker. Its tasks are pinned there, beside the programs that it has compiled."""

    def __init__(self, cluster: Cluster, address: str, accelerator: bool) -> None:
        self.address, self._cluster, self._accelerator = address, cluster, accelerator
        self.release()

    def release(self) -> None:
        """Dask drops a task's result once its future is dropped."""
        self._process: Any = None
        self._holder: Any = None
        self._held: Any = None

    def start(self) -> None:
        if self._process is None:
            self._process = self._submit(relay.start, self._cluster.name, self._accelerator)

    def ready(self) -> None:
        if self._held is not (parcel := self._cluster.parcel):
            self._holder, self._held = self._submit(relay.hold, self._process, *parcel), parcel
            self._result(self._submit(bool, self._holder))

    def call(self, function: Callable[..., T], *arguments: Any, trains: bool = True) -> T:
        work = cloudpickle.dumps((function, *arguments))
        result: T = pickle.loads(self._result(self._submit(relay.call, self._holder, work, trains)))
        return result

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._cluster.reachable():
            return self._cluster.client.submit(function, *arguments, workers=[self.address], pure=False)

    def _result(self, future: Any) -> Any:
        from distributed import KilledWorker

        cluster, interrupted, error = self._cluster, self._cluster.interrupted, None
        while error is None and not interrupted.is_set():
            with cluster.reachable(), suppress(TimeoutError):
                if (error := future.exception(timeout=ROLL_CALL)) is None:
                    return future.result(timeout=ROLL_CALL)
            if isinstance(error, KilledWorker):
                error = WorkerDied(f"the Dask worker {self.address} died, as when out of memory")
                time.sleep(ROLL_CALL)
            if self not in cluster.workers():
                raise WorkerLost
        raise CancelledError if error is None or interrupted.is_set() else error


@contextmanager
def joined(cluster: Any, most: int | None, local: Process, display: "Display") -> Iterator[Cluster]:
    """The cluster at an address or behind a client, with its workers checked and already importing Keras."""
    with connected(cluster) as client:
        pool = Cluster(client, most, local, display)
        try:
            pool.workers()
            yield pool
        finally:
            pool.close()


@contextmanager
def _own_modules_by_value() -> Iterator[None]:
    """Other machines lack the user's files, so what the builder takes from them travels whole."""
    registered = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as undo:
        for name, module in list(sys.modules.items()):
            file = str(vars(module).get("__file__")) if module else ""
            if file.endswith(".py") and is_users(file) and module.__name__ == name and name not in registered:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        yield
