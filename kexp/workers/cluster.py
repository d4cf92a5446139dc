"""A Dask cluster as a pool: a worker for each of its threads, as they come and go."""

import pickle
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cloudpickle

from kexp.errors import ClusterLost, InputError, is_users
from kexp.workers import relay
from kexp.workers.connection import PATIENCE, check_scheduler, connected, interviews
from kexp.workers.pool import Parcel, T, Worker, WorkerDied, WorkerLost
from kexp.workers.processes import Process

if TYPE_CHECKING:
    from kexp.report.progress import Display

# Seconds between looks at who is in the cluster.
ROLL_CALL = 0.5
# More workers than this would queue for quick calls over the network, which is worth a process on the driver.
FEW_WORKERS = 4


class Cluster:
    """Uses at `most` this many threads. The study goes to the scheduler once, and from there to each machine."""

    def __init__(self, client: Any, most: int | None, display: "Display") -> None:
        self.client, self.name, self.address = client, uuid.uuid4().hex, client.scheduler.address
        self.parcel: Any = None
        self.interrupted = threading.Event()
        self._most, self._display, self._local = most, display, Process()
        self._slots: list[_Slot] = []
        self._busy: set[_Slot] = set()
        self._known: dict[str, Hashable] = {}
        self._lock, self._called = threading.RLock(), -ROLL_CALL
        self._study: Any = None
        self.under_way = self._waiting = False

    def take_over(self, most: int | None, display: "Display") -> None:
        """For a task whose settings were not known when its workers were started."""
        self._most, self._display = most, display
        for unused in self._slots[len(self.workers()) :]:
            unused.release()

    def expect_quick_calls(self) -> None:
        if self._is_large():
            self._local.start()

    def hold(self, study: Any) -> None:
        self.interrupted = threading.Event()
        if study is self._study:
            return
        with _own_modules_by_value():
            self._local.parcel = parcel = Parcel.of(study)
        with self.reachable(), warnings.catch_warnings(action="ignore"):  # of a large task, which this one has to be
            sent = self.client.submit(bytes, parcel.content, key=f"study-{uuid.uuid4().hex}")
        self._study, self.parcel = study, (parcel.backend, sent)

    def workers(self) -> Sequence["_Slot"]:
        with self._lock, self.reachable():
            if time.monotonic() > self._called + ROLL_CALL:
                self._call_the_roll()
                self._called = time.monotonic()
            return self._slots[: self._most]

    def nearby(self, idle: Worker) -> Worker:
        return self._local if self._is_large() else _Covered(idle, self._local)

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

    def rest(self) -> None:
        self._local.interrupt()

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

    def _is_large(self) -> bool:
        return len(self.workers()) > FEW_WORKERS

    def _free_slot(self) -> "_Slot":
        while not self.interrupted.is_set():
            with self._lock:
                for slot in (slot for slot in self.workers() if slot not in self._busy):
                    self._busy.add(slot)
                    return slot
            time.sleep(0.05)
        raise CancelledError

    def leave_out(self, address: str, problem: str) -> None:
        """A misfit is an error at the start. One that joins work under way gets a warning."""
        with self._lock:
            if not self.under_way:
                raise InputError(problem)
            self._slots = [slot for slot in self._slots if slot.address != address]
            self._display.say(f"left out: {problem}", "warning: ", "yellow")

    def _call_the_roll(self) -> None:
        threads = self.client.nthreads()
        self._known = {address: machine for address, machine in self._known.items() if address in threads}
        self._slots = [slot for slot in self._slots if slot.address in threads]
        self._admit({address: count for address, count in threads.items() if address not in self._known})
        for slot in self._slots[: self._most]:
            slot.start()
        if not self._slots and not self._waiting:
            self._display.say(f"Waiting for a worker to join {self.address}.", "note: ", "dim")
        self._waiting = not self._slots

    def _admit(self, threads: Mapping[str, int]) -> None:
        turns: list[tuple[int, _Slot]] = []
        for address, (problem, gpus) in interviews(self.client, list(threads)).items():
            # A GPU goes to one worker, and only to a worker of one thread.
            taken = {self._known[slot.address] for _, slot in (*enumerate(self._slots), *turns) if slot.accelerator}
            self._known[address], accelerator = gpus, threads[address] == 1 and gpus not in taken
            if problem:
                self.leave_out(address, problem)
            else:
                turns += [(turn, _Slot(self, address, accelerator)) for turn in range(threads[address])]
        if turns and not self.under_way:
            check_scheduler(self.client)
        # Spread over the machines, in case not all are used.
        self._slots += [slot for _, slot in sorted(turns, key=lambda pair: pair[0])]


class _Slot:
    """One thread of a Dask worker. Its tasks are pinned there, beside the programs that it has compiled."""

    def __init__(self, cluster: Cluster, address: str, accelerator: bool) -> None:
        self.address, self._cluster, self.accelerator = address, cluster, accelerator
        self.release()

    def release(self) -> None:
        """Dask drops a task's result once its future is dropped."""
        self._process: Any = None
        self._holder: Any = None
        self._held: Any = None

    def start(self) -> None:
        if self._process is None:
            self._process = self._submit(relay.start, self._cluster.name, self.accelerator)

    def ready(self) -> None:
        if self._held is not (parcel := self._cluster.parcel):
            self._holder, self._held = self._submit(relay.hold, self._process, *parcel), parcel
            try:
                self._result(self._submit(bool, self._holder))
            except InputError as problem:
                self._cluster.leave_out(self.address, f"on the Dask worker {self.address}, {problem}")
                raise WorkerLost from None
            self._cluster.under_way = True

    def call(self, function: Callable[..., T], *arguments: Any, trains: bool = True) -> T:
        work = cloudpickle.dumps((function, *arguments))
        result: T = pickle.loads(self._result(self._submit(relay.call, self._holder, work, trains)))
        return result

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._cluster.reachable():
            return self._cluster.client.submit(function, *arguments, workers=[self.address], pure=False)

    def _result(self, future: Any) -> Any:
        try:
            self._wait_for(future)
            return self._fetched(future)
        finally:
            future.release()  # its callback would keep an abandoned task, and the table, on the cluster

    def _wait_for(self, future: Any) -> None:
        """On an event, since many threads that wait in Dask's own loop would keep that busy."""
        ended = threading.Event()
        with self._cluster.reachable():
            future.add_done_callback(lambda _: ended.set())
        while not ended.wait(ROLL_CALL):
            self._check_wanted()

    def _fetched(self, future: Any) -> Any:
        from distributed import KilledWorker

        seconds, error = PATIENCE, None
        while error is None:
            with self._cluster.reachable(), suppress(TimeoutError):
                error = None if future.status == "finished" else future.exception(timeout=ROLL_CALL)
                if error is None:
                    seconds *= 2  # a large result over a slow line may need another try
                    return future.result(timeout=seconds / 2)
            if isinstance(error, KilledWorker):
                error = WorkerDied(f"the Dask worker {self.address} died, as when out of memory")
                time.sleep(ROLL_CALL)
            self._check_wanted()
        raise error

    def _check_wanted(self) -> None:
        if self._cluster.interrupted.is_set():
            raise CancelledError
        if self not in self._cluster.workers():
            raise WorkerLost


@dataclass
class _Covered:
    """A worker whose calls go to its `cover` once it is lost, so that the loss changes no answer."""

    worker: Worker
    cover: Worker

    def ready(self) -> None:
        self.worker.ready()

    def call(self, function: Callable[..., T], *arguments: Any, trains: bool = True) -> T:
        try:
            return self.worker.call(function, *arguments, trains=trains)
        except WorkerLost:
            self.worker = self.cover
            return self.cover.call(function, *arguments, trains=trains)


@contextmanager
def joined(cluster: Any, most: int | None, display: "Display") -> Iterator[Cluster]:
    """The cluster at an address or behind a client, with its workers checked and already importing Keras."""
    if isinstance(cluster, Cluster):
        cluster.take_over(most, display)
        yield cluster
        return
    with connected(cluster) as client:
        pool = Cluster(client, most, display)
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
