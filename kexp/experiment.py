"""From a command's SOURCE to a `Task`: an experiment file, or a table."""

import dataclasses
import importlib.util
import re
import sys
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from kexp import datasets
from kexp.errors import InputError, described
from kexp.settings import as_names
from kexp.startup import load_keras
from kexp.task import Task


def task_from(source: Path, data: Path | None, **settings: Any) -> Task:
    """The task of an experiment file with `settings` in place of its own, or the built-in one for a table."""
    if source.suffix != ".py":
        if data is not None:
            raise InputError(f"--data replaces an experiment file's table, but {source} is itself a table.")
        return Task(source, **settings)
    task = getattr(import_file(source), "task", None)
    if not isinstance(task, Task):
        raise InputError(f"{source} defines no task; expected a line like: task = kexp.Task(data, target=…).")
    for name in ("hyperparameters", "column_kinds"):
        settings[name] = {**getattr(task, name), **settings.get(name, {})}
    # A flag outranks a hyperparameter, and an experiment's own drops still hold.
    if "batch_size" in settings:
        settings["hyperparameters"]["batch_size"] = settings["batch_size"]
    for name in {"drop", "allow"} & set(settings):
        settings[name] = (*as_names(getattr(task, name)), *settings[name])
    if "folds" in settings:
        settings["splitter"] = None
    if data is not None:
        # An example's loader knows the layouts that its table comes in, such as one with no header.
        knows_files = any(task.data is loader for loader in (datasets.abalone, datasets.hr, datasets.iris))
        settings["data"] = partial(task.data, data) if knows_files else data
    return dataclasses.replace(task, name=task.name or source.stem, **settings)


def import_file(path: Path) -> ModuleType:
    """Run a Python file as a module, which finds the modules beside it as a script would."""
    name = "experiment_" + re.sub(r"\W", "_", path.stem)
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"no Python file {path}. Check the path; `kexp new` writes an experiment to start from.")
    if b"KERAS_BACKEND" not in path.read_bytes():  # a file that chooses the backend must be the one to import Keras
        load_keras()
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))
    cloudpickle.register_pickle_by_value(module)  # workers cannot import it by name
    try:
        spec.loader.exec_module(module)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path} failed: {described(error)}") from error
    return module
