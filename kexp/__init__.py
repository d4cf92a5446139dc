"""Cross-validate and tune Keras models on tables: honest scores, at compiled speed."""

import importlib
from typing import TYPE_CHECKING, Any

from kexp.errors import InputError, TrainingError

if TYPE_CHECKING:
    from kexp import datasets, models
    from kexp.run import Run, compare, load
    from kexp.sweep import Sweep, load_sweep
    from kexp.task import Task

__all__ = [
    "InputError",
    "Run",
    "Sweep",
    "Task",
    "TrainingError",
    "compare",
    "datasets",
    "load",
    "load_sweep",
    "models",
]

# Each is imported at its first use, so that `kexp --help` waits for none of them.
_MODULES = {"datasets": "kexp.datasets", "models": "kexp.models"}
_HOMES = {
    "Task": "task",
    "Run": "run",
    "load": "run",
    "compare": "run",
    "Sweep": "sweep",
    "load_sweep": "sweep",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(_MODULES[name])
    if name in _HOMES:
        return getattr(importlib.import_module(f"kexp.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'kexp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
