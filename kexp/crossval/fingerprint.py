"""What finished work depends on, so that a run or sweep is only ever resumed by its equal."""

import dataclasses
import dis
import functools
import hashlib
import inspect
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import date
from numbers import Number
from pathlib import PurePath
from types import CellType, CodeType
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from kexp.crossval.study import Study
from kexp.errors import is_users
from kexp.io.folders import plain
from kexp.settings import Settings
from kexp.startup import load_keras

# These change how long work takes or how it is shown, and no fold's numbers.
FREE_TO_CHANGE = ("jobs", "skip", "time_limit", "baselines", "test_data")


def settings_used(study: Study) -> dict[str, Any]:
    settings = {field.name: getattr(study.settings, field.name) for field in dataclasses.fields(Settings)}
    if isinstance(settings["test_data"], pd.DataFrame | tuple):
        settings["test_data"] = type(settings["test_data"]).__name__
    batch_size = study.hyperparameters.get("batch_size", study.trainer.batch_size)
    return dict(plain(settings | {"epochs": study.epochs, "batch_size": batch_size}))


def folds_digest(study: Study) -> str:
    digest = hashlib.sha256()
    for fold in study.split.folds:
        for side in (fold.train, fold.validation):
            digest.update(study.dataset.rows[side].astype("<i8").tobytes() + b"|")
    return digest.hexdigest()


def identity(study: Study) -> dict[str, Any]:
    dataset, recipe = study.dataset, study.recipe
    settings = {name: value for name, value in settings_used(study).items() if name not in FREE_TO_CHANGE}
    return {
        "the data": digest_of(dataset.features, dataset.truth, dataset.weights),
        "the builder": digest_of(recipe.build),
        "the callbacks": digest_of(recipe.callbacks),
        # An entry of its own, so that work which was stored without it still resumes.
        "the arrays that the builder or callbacks read": digest_of(*_arrays_in(recipe.build, recipe.callbacks)),
        "the folds": folds_digest(study),
        "backend": load_keras(),
        **settings,
    }


def changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Each difference between two identities in words. A setting that a later version added is none."""
    changed = [name for name in now if name in before and before[name] != now[name]]
    return [name if name.startswith("the ") else f"{name} ({before[name]} then, {now[name]} now)" for name in changed]


def digest_of(*things: Any) -> str:
    """A hash of values and of the user's code, with all that it refers to. Comments and layout do not count."""
    digest = hashlib.sha256()
    for part in _parts(things, seen={}):
        digest.update(part if isinstance(part, bytes) else f"{part!r},".encode())
    return digest.hexdigest()


def _arrays_in(*things: Any) -> Iterator[Any]:
    """The labels and cells of each Series or array of objects, of which `digest_of` takes only the type."""
    seen: dict[int, Any] = {}
    deque(_parts(things, seen), maxlen=0)
    for thing in seen.values():
        if isinstance(thing, pd.Series | pd.Index | ExtensionArray | np.ndarray):
            for cells in map(np.asarray, (thing.index, thing) if isinstance(thing, pd.Series) else (thing,)):
                yield cells if cells.dtype != object else (cells.shape, [*map(_spelled, cells.flat)])


def _spelled(cell: Any) -> Any:
    return repr(cell) if isinstance(cell, Number | date) else cell


def _parts(thing: Any, seen: dict[int, Any]) -> Iterator[Any]:
    if isinstance(thing, str | bytes | int | float | np.generic | None):
        yield thing
    elif isinstance(thing, pd.DataFrame):
        yield from (list(thing.columns), _row_hashes(thing).to_numpy().tobytes())
    elif isinstance(thing, np.ndarray) and thing.dtype != object:
        yield from (thing.shape, hashlib.sha256(np.ascontiguousarray(thing).view(np.uint8).data).digest())
    elif id(thing) not in seen:
        seen[id(thing)] = thing  # held, so that its id is not given to another
        for item in _contents(thing):
            yield from _parts(item, seen)


def _row_hashes(frame: pd.DataFrame) -> pd.Series:
    try:
        return pd.util.hash_pandas_object(frame, index=False)
    except TypeError:  # cells that are lists or dicts
        return pd.util.hash_pandas_object(frame.map(repr), index=False)


def _contents(thing: Any) -> list[Any]:
    if isinstance(thing, Mapping):
        return [part for item in thing.items() for part in item]
    if isinstance(thing, list | tuple | set | frozenset):
        return sorted(map(repr, thing)) if isinstance(thing, set | frozenset) else list(thing)
    if isinstance(thing, CodeType):
        # By instruction, since the table of constants also holds the docstring.
        return [
            part for step in dis.get_instructions(thing) if step.opname != "NOP" for part in (step.opname, step.argval)
        ]
    if isinstance(thing, staticmethod | classmethod | property):
        return [thing.fget if isinstance(thing, property) else thing.__func__]
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if inspect.ismethod(thing):
        return [thing.__func__, thing.__self__]
    if inspect.isfunction(thing) and is_users(thing.__code__.co_filename):
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *_referred_to(thing)]
    if inspect.isclass(thing):
        own = {n: v for n, v in vars(thing).items() if not n.startswith(("__", "_abc")) or inspect.isfunction(v)}
        return [thing.__name__, own, *thing.__bases__] if _is_users_own(thing) else [thing.__name__]
    if inspect.isroutine(thing) or inspect.ismodule(thing):
        return [thing.__name__]
    if isinstance(thing, range | slice | PurePath):
        return [str(thing)]
    # A library's private attributes hold its working state; the user's may hold settings.
    private = _is_users_own(type(thing)) and not hasattr(thing, "get_config")
    return [type(thing), {n: v for n, v in getattr(thing, "__dict__", {}).items() if private or n[0] != "_"}]


def _is_users_own(thing: Any) -> bool:
    name = thing.__name__ if inspect.ismodule(thing) else thing.__module__
    if name.partition(".")[0] in sys.stdlib_module_names:
        return False
    return is_users(getattr(sys.modules.get(name), "__file__", None) or "a notebook")


def _referred_to(function: Any) -> list[Any]:
    """Its closure, the globals that it reads, and what it names inside the user's own modules."""
    steps = list(_instructions(function.__code__))
    read = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    found = [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]  # not if unset
    found += [function.__globals__[name] for name in read if name in function.__globals__]
    attributes = [step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")]
    modules = [vars(module) for module in found if inspect.ismodule(module) and _is_users_own(module)]
    return found + [module[name] for module in modules for name in attributes if name in module]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield step
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)
