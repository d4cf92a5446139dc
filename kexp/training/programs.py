"""Compiled programs, each made once and shared by every model that provably computes alike."""

import json
import re
import threading
import warnings
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

import keras

from kexp.training.backend import loop
from kexp.training.hyperparameters import Values
from kexp.training.rows import Rows

PROGRAMS_KEPT = 32
# Packages whose configs hold all that their objects compute with.
FULLY_CONFIGURED = ("keras.", "kexp.models.")


class Programs:
    """The most recently used programs of one builder. Threads share it; a copy in another process is empty."""

    def __init__(self) -> None:
        self.compiled = 0
        self._kept: OrderedDict[Hashable, loop.Program] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Programs, ()

    def find(self, model: keras.Model, hyperparameters: Values, rows: Rows, batch_size: int) -> loop.Program:
        """A stock model is recognised by its config. Any other is traced, and recognised by its graph."""
        data = batch_size, *(array.shape[1:] for array in rows.arrays)
        with self._lock:
            config = config_key(model, hyperparameters)
            program = self._kept.get((config, data)) or loop.Program(model, rows, batch_size)
            key = config or program.key(), data
            self.compiled += key not in self._kept
            program = self._kept.setdefault(key, program)
            self._kept.move_to_end(key)
            if len(self._kept) > PROGRAMS_KEPT:
                self._kept.popitem(last=False)
        return program


def config_key(model: keras.Model, hyperparameters: Values) -> str | None:
    """Equal for models of one builder that compute alike; None when the config may not tell the whole story.

    A custom class or function can hide a value in a closure, and an adapted layer holds constants.
    The learning rate is a variable, so it is left out.
    """
    if not all(map(_is_plain, model._flatten_layers())) or {"call", "train_step", "test_step"} & set(vars(model)):
        return None
    config = stock_config(model, FULLY_CONFIGURED)
    if config is None:
        return None
    optimizer = config["compile_config"]["optimizer"]["config"]
    if isinstance(optimizer.get("learning_rate"), float):
        del optimizer["learning_rate"]
    # These can switch on what no config records, such as an exclusion from weight decay.
    switches = {name: value for name, value in hyperparameters.items() if not isinstance(value, float)}
    return re.sub(r'"shared_object_id": \d+', "", json.dumps([config, switches], sort_keys=True))


def _is_plain(layer: keras.Layer) -> bool:
    module = type(layer).__module__
    return module.startswith(FULLY_CONFIGURED) and "preprocessing" not in module and "lambda" not in module


def stock_config(thing: Any, packages: tuple[str, ...] = ("keras.",)) -> Any:
    """The object as Keras serialises it, or None if it holds a class or function from another package."""
    try:
        with warnings.catch_warnings(action="ignore"):
            config = keras.saving.serialize_keras_object(thing)
    except Exception:  # whatever cannot be serialised is not stock
        return None
    return config if _is_from(packages, config) else None


def _is_from(packages: tuple[str, ...], config: Any) -> bool:
    if isinstance(config, list | tuple):
        return all(_is_from(packages, item) for item in config)
    if not isinstance(config, dict):
        return True
    if config.get("class_name") in ("__lambda__", "__typespec__"):
        return False
    if "module" in config and not f"{config['module']}.".startswith(packages):
        return False
    return _is_from(packages, list(config.values()))
