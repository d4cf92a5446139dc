"""Worker processes. Each is an executor of its own, so a trial that kills one harms no other."""

import contextlib
import logging
import math
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from dataclasses import dataclass
from typing import Any

import loky
import psutil

from kexp.startup import load_keras
from kexp.workers.pool import Parcel, T, Worker, WorkerDied

# Each compiled architecture leaks memory, so a worker that has grown by this share is replaced.
MOST_GROWTH = 0.2
WITHOUT_ACCELERATORS = {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}

_study: Any = None


class Process:
    """A process that holds one study and runs functions of it. One that has ended starts again when needed."""

    def __init__(self, accelerator: bool = False, parcel: Parcel | None = None) -> None:
        self.parcel, self._accelerator = parcel, accelerator
        self._environment = {} if accelerator else dict(WITHOUT_ACCELERATORS)
        self._executor: Any = None
        self._sent: Parcel | None = None
        self._first_size: int | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Dask may move what a worker holds. The copy starts a process of its own if it is ever called."""
        return Process, (self._accelerator, self.parcel)

    def start(self) -> Any:
        """Begin importing Keras, without waiting for it."""
        with self._lock:
            if self._executor is None:
                self._executor = loky.ProcessPoolExecutor(
                    1, initializer=_begin, initargs=(os.getpid(),), env=self._environment
                )
                self._sent, self._first_size = None, None
                self._executor.submit(load_keras)
            return self._executor

    def ready(self) -> None:
        """A process that has grown since the first call that trained is replaced."""
        # It may also have been killed while idle, which is no trial's fault.
        with contextlib.suppress(WorkerDied):
            if self._first_size is not None and self._run(_size) > (1 + MOST_GROWTH) * self._first_size:
                self.interrupt()
        self._send()

    def call(self, function: Callable[..., T], *arguments: Any, trains: bool = True) -> T:
        """A process that dies gets a second try, since the cause may lie outside it."""
        try:
            return self._attempt(function, arguments, trains)
        except WorkerDied:
            return self._attempt(function, arguments, trains)

    def _attempt(self, function: Callable[..., T], arguments: tuple[Any, ...], trains: bool) -> T:
        self._send()
        result: T = self._run(_apply, function, *arguments)
        if trains and self._first_size is None:
            self._first_size = self._run(_size)
        return result

    def interrupt(self) -> None:
        with self._lock:
            executor, self._executor = self._executor, None
        if executor is not None:
            executor.shutdown(kill_workers=True)

    def _send(self) -> None:
        self.start()
        if self.parcel is None or self._sent is self.parcel:
            return
        if self._run(load_keras) != self.parcel.backend:
            self._environment["KERAS_BACKEND"] = self.parcel.backend
            self.interrupt()
        self._run(_hold, self.parcel, sys.path)
        self._sent = self.parcel

    def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        executor = self.start()
        try:
            return executor.submit(function, *arguments).result()
        except (BrokenExecutor, loky.process_executor.ShutdownExecutorError) as error:
            if executor is not self._executor:
                raise CancelledError from None
            self.interrupt()
            code = re.search(r"exit codes of the workers are \{(.+?)\}", str(error))
            how = f" with {code[1]}" if code else ""
            raise WorkerDied(f"the worker process died{how}, as after a crash or when out of memory") from None


@dataclass(frozen=True)
class Processes:
    """A pool on this machine's cores. None of its processes sees an accelerator, so they cannot fight over one."""

    processes: Sequence[Process]

    def hold(self, study: Any) -> None:
        parcel = Parcel.of(study)
        for process in self.processes:
            process.parcel = parcel

    def workers(self) -> Sequence[Worker]:
        return self.processes

    def nearby(self, idle: Worker) -> Worker:
        return idle

    def interrupt(self) -> None:
        for process in self.processes:
            process.interrupt()

    rest = interrupt


_spare: list[Process] = []


@contextlib.contextmanager
def started_processes(count: int, spare: bool = False) -> Iterator[Processes]:
    """Workers that import Keras while the caller does. `spare` ones are for the next call to take over."""
    processes = [_spare.pop() if _spare else Process() for _ in range(count)]
    try:
        for process in processes:
            process.start()
        _spare.extend(processes if spare else ())
        yield Processes(processes)
    finally:
        Processes([*processes, *_spare]).interrupt()
        _spare.clear()


def _begin(driver: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver decides what Ctrl-C ends
    threading.Thread(target=_die_with, args=(psutil.Process(driver),), daemon=True).start()
    if os.environ.get("JAX_PLATFORMS") == "cpu":  # JAX's CUDA plugin would report the hidden GPU as a failure
        logging.getLogger("jax._src.xla_bridge").setLevel(logging.CRITICAL)
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = math.inf  # its own restarts would lose the study


def _die_with(driver: psutil.Process) -> None:
    with contextlib.suppress(psutil.Error):
        while driver.is_running() and driver.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    os._exit(1)


def _hold(parcel: Parcel, path: list[str]) -> None:
    global _study
    sys.path[:] = path  # the worker may have started before an experiment's folder was added
    load_keras()
    _study = parcel.opened()


def _apply(function: Callable[..., T], *arguments: Any) -> T:
    return function(_study, *arguments)


def _size() -> int:
    return int(psutil.Process().memory_info().rss)
