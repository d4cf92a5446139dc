"""Worker processes. Each is an executor of its own, so a trial that kills one harms no other."""

import contextlib
import math
import os
import pickle
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from typing import Any, TypeVar

import cloudpickle
import loky
import psutil

from kexp.errors import InputError, TrainingError, described
from kexp.startup import load_keras

T = TypeVar("T")

# Each compiled architecture leaks memory, so a worker that has grown by this share is replaced.
MOST_GROWTH = 0.2

_study: Any = None


class WorkerDied(TrainingError):
    """The process ended by itself."""


def packed(study: Any) -> bytes:
    try:
        return bytes(cloudpickle.dumps(study))
    except Exception as error:
        raise _cannot_travel(error) from error


def _cannot_travel(error: Exception) -> InputError:
    return InputError(
        f"the builder cannot be sent to a worker process: {described(error)}\n"
        "Create open files, locks, Keras objects and the like inside the builder, not outside it."
    )


class Worker:
    """A process that holds one study and runs functions of it. One that has ended starts again when needed."""

    def __init__(self) -> None:
        self._executor: Any = None
        self._study: bytes | None = None
        self._sent = False
        self._first_size: int | None = None
        self._lock = threading.Lock()

    def start(self) -> Any:
        """Begin importing Keras, without waiting for it."""
        with self._lock:
            if self._executor is None:
                self._executor = loky.ProcessPoolExecutor(1, initializer=_begin, initargs=(os.getpid(),))
                self._sent, self._first_size = False, None
                self._executor.submit(int)
            return self._executor

    def hold(self, study: bytes) -> None:
        """Have the process ready with this packed study, replacing it first if it has grown."""
        if self._study is not study:
            self._study, self._sent = study, False
        # It may also have been killed while idle, which is no trial's fault.
        with contextlib.suppress(WorkerDied):
            if self._first_size is not None and self._run(_size) > (1 + MOST_GROWTH) * self._first_size:
                self.interrupt()
        self._send()

    def call(self, function: Callable[..., T], *arguments: Any, trains: bool = False) -> T:
        """`function(study, *arguments)`. Growth counts from the first call that `trains`."""
        self._send()
        result: T = self._run(_apply, function, *arguments)
        if trains and self._first_size is None:
            self._first_size = self._run(_size)
        return result

    def interrupt(self) -> None:
        """End the process. A call that is waiting on it raises `CancelledError`."""
        with self._lock:
            executor, self._executor = self._executor, None
        if executor is not None:
            executor.shutdown(kill_workers=True)

    def _send(self) -> None:
        self.start()
        if not self._sent:
            self._run(_hold, self._study, sys.path)
            self._sent = True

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


_spare: list[Worker] = []


@contextlib.contextmanager
def started_workers(count: int, spare: bool = False) -> Iterator[list[Worker]]:
    """Workers that import Keras while the caller does. `spare` ones are for the next call to take over."""
    workers = [_spare.pop() if _spare else Worker() for _ in range(count)]
    try:
        for worker in workers:
            worker.start()
        _spare.extend(workers if spare else ())
        yield workers
    finally:
        for worker in (*workers, *_spare):
            worker.interrupt()
        _spare.clear()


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


def _hold(study: bytes, path: list[str]) -> None:
    global _study
    sys.path[:] = path  # the worker may have started before an experiment's folder was added
    try:
        _study = pickle.loads(study)
    except Exception as error:
        raise _cannot_travel(error) from None


def _apply(function: Callable[..., T], *arguments: Any) -> T:
    return function(_study, *arguments)


def _size() -> int:
    return int(psutil.Process().memory_info().rss)
