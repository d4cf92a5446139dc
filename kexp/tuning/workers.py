"""Worker processes. Each is an executor of its own, so a trial that kills one harms no other."""

import contextlib
import math
import os
import pickle
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from typing import Any, TypeVar

import cloudpickle
import loky
import psutil

from kexp.errors import InputError, described
from kexp.startup import load_keras

T = TypeVar("T")

# Each compiled architecture leaks memory, so a worker that has grown by this share is replaced.
MOST_GROWTH = 0.2

_study: Any = None


class WorkerDied(Exception):
    pass


def packed(study: Any) -> bytes:
    try:
        return bytes(cloudpickle.dumps(study))
    except Exception as error:
        raise InputError(
            f"the builder cannot be sent to a worker process: {described(error)}\n"
            "Create open files, locks and the like inside the builder, not outside it."
        ) from error


class Worker:
    """A process that holds one study and runs functions of it. It starts when first needed."""

    def __init__(self) -> None:
        self._executor: Any = None
        self._holds: bytes | None = None
        self._first_size: int | None = None
        self._closed, self._lock = False, threading.RLock()

    def start(self) -> None:
        """Begin importing Keras, without waiting for it."""
        with self._lock:
            if self._closed:
                raise WorkerDied("the sweep was stopped")
            if self._executor is None:
                self._executor = loky.ProcessPoolExecutor(1, initializer=_begin, initargs=(os.getpid(),))
                self._executor.submit(int)

    def hold(self, study: bytes) -> None:
        """Have the process ready with this packed study, replacing it first if it has grown."""
        if self._first_size is not None and self._run(_size) > (1 + MOST_GROWTH) * self._first_size:
            self._end()
        if self._holds is not study:
            self._run(_hold, study)
            self._holds = study

    def call(self, function: Callable[..., T], *arguments: Any, trains: bool = False) -> T:
        """`function(study, *arguments)`. Growth counts from the first call that `trains`."""
        result: T = self._run(_apply, function, *arguments)
        if trains and self._first_size is None:
            self._first_size = self._run(_size)
        return result

    def interrupt(self) -> None:
        """End whatever it is doing. It starts afresh if it is needed again."""
        self._end()

    def close(self) -> None:
        self._closed = True
        self._end()

    def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            with self._lock:
                self.start()
                future: Future[Any] = self._executor.submit(function, *arguments)
            return future.result()
        except (BrokenExecutor, loky.process_executor.ShutdownExecutorError) as error:
            self._end()
            code = re.search(r"exit codes of the workers are \{(.+?)\}", str(error))
            how = f" with {code[1]}" if code else ""
            raise WorkerDied(f"its worker process died{how}, as after a crash or when out of memory") from None

    def _end(self) -> None:
        with self._lock:
            executor, self._executor, self._holds, self._first_size = self._executor, None, None, None
        if executor is not None:
            executor.shutdown(kill_workers=True)


@contextlib.contextmanager
def started_workers(count: int) -> Iterator[list[Worker]]:
    """They import Keras while the table is read and the builder is tried."""
    workers = [Worker() for _ in range(count)]
    try:
        for worker in workers:
            worker.start()
        yield workers
    finally:
        for worker in workers:
            worker.close()


def _begin(driver: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver decides what Ctrl-C ends
    threading.Thread(target=_die_with, args=(psutil.Process(driver),), daemon=True).start()
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = math.inf  # its own restarts would lose the study
    load_keras()


def _die_with(driver: psutil.Process) -> None:
    with contextlib.suppress(psutil.Error):
        while driver.is_running() and driver.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    os._exit(1)


def _hold(study: bytes) -> None:
    global _study
    _study = pickle.loads(study)


def _apply(function: Callable[..., T], *arguments: Any) -> T:
    return function(_study, *arguments)


def _size() -> int:
    return int(psutil.Process().memory_info().rss)
