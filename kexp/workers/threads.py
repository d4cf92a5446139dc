"""Workers inside this process, which is how they share an accelerator without fighting over it."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any

from kexp.workers.pool import T, Worker

_own = threading.local()


def check_interrupt() -> None:
    """A thread cannot be killed, so long work calls this now and then."""
    if hasattr(_own, "interrupted") and _own.interrupted.is_set():
        raise CancelledError


class Threads:
    """A pool whose calls run in the thread that makes them."""

    def __init__(self, count: int) -> None:
        self._workers = [_Lane(self) for _ in range(count)]
        self.study: Any = None
        self.interrupted = threading.Event()

    def hold(self, study: Any) -> None:
        self.study, self.interrupted = study, threading.Event()

    def workers(self) -> Sequence[Worker]:
        return self._workers

    def nearby(self, idle: Worker) -> Worker:
        return idle

    def rest(self) -> None:
        """It has no processes."""

    def interrupt(self) -> None:
        self.interrupted.set()


class _Lane:
    def __init__(self, pool: Threads) -> None:
        self._pool = pool

    def ready(self) -> None:
        _own.interrupted = self._pool.interrupted

    def call(self, function: Callable[..., T], *arguments: Any, trains: bool = True) -> T:
        return function(self._pool.study, *arguments)
