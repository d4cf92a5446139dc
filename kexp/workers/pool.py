"""What every pool of workers offers, and how a study travels to them."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import cloudpickle

from kexp.errors import InputError, TrainingError, described
from kexp.startup import load_keras

T = TypeVar("T")


class WorkerDied(TrainingError):
    """The process ended by itself, perhaps because of the work that it was given."""


class WorkerLost(Exception):
    """The worker left its cluster, which is no fault of its work."""


class Worker(Protocol):
    def ready(self) -> None:
        """Wait until the worker holds its pool's study."""

    def call(self, function: Callable[..., T], *arguments: Any, trains: bool = True) -> T:
        """`function(study, *arguments)`, one call at a time. Only a call that `trains` takes much memory."""


class Pool(Protocol):
    def hold(self, study: Any) -> None:
        """Make this the study of all further calls."""

    def workers(self) -> Sequence[Worker]:
        """Those that it has now."""

    def nearby(self, idle: Worker) -> Worker:
        """A worker for quick calls that are made one after another: this one, unless too many would wait for it."""

    def rest(self) -> None:
        """End its processes on this machine, which start again when they are next needed."""

    def interrupt(self) -> None:
        """End all calls, which raise `CancelledError`. Workers start again when they are next needed."""


@dataclass(frozen=True, eq=False)
class Parcel:
    """A pickled study, and the Keras backend to open it on."""

    backend: str
    content: bytes

    @classmethod
    def of(cls, study: Any) -> "Parcel":
        try:
            return cls(load_keras(), cloudpickle.dumps(study))
        except Exception as error:
            raise _cannot_travel(error) from error

    def opened(self) -> Any:
        try:
            return pickle.loads(self.content)
        except Exception as error:
            raise _cannot_travel(error) from None


def _cannot_travel(error: Exception) -> InputError:
    advice = "Create open files, locks, Keras objects and the like inside the builder, not outside it."
    if isinstance(error, ImportError):
        advice = "Install what it imports on every worker."
    return InputError(f"the builder cannot be sent to a worker process: {described(error)}\n{advice}")
