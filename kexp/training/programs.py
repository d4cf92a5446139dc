"""Compiled programs, each made once and shared by every model that provably computes alike."""

import json
import re
import threading
import warnings
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

import keras

from kexp.training.hyperparameters import Values
from kexp.training.rows import Epoch, Rows
from kexp.training.tensorflow_loop import Program

PROGRAMS_KEPT = 32


class Programs:
    """The most recently used programs of one builder. Threads share it; a copy in another process is empty."""

    def __init__(self) -> None:
        self.compiled = 0
        self._kept: OrderedDict[Hashable, Program] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Programs, ()

    def epoch_for(self, model: keras.Model, hyperparameters: Values, rows: Rows, batch_size: int) -> Epoch:
        """A stock model is recognised by its config. Any other is traced, and recognised by its graph."""
        data = batch_size, *(array.shape[1:] for array in rows.arrays)
        with self._lock:
            config = config_key(model, hyperparameters)
            program = self._kept.get((config, data)) or Program(model, rows, batch_size)
            key = config or program.key(), data
            self.compiled += key not in self._kept
            program = self._kept.setdefault(key, program)
            self._kept.move_to_end(key)
            if len(self._kept) > PROGRAMS_KEPT:
                self._kept.popitem(last=False)
        return program.bind(model, rows)


def config_key(model: keras.Model, hyperparameters: Values) -> str | None:
    """Equal for models of one builder that compute alike; None when the config may not tell the whole story.

    A custom class or function can hide a value in a closure, and an adapted layer holds constants.
    The learning rate is a variable, so it is left out.
    """
    layers = model._flatten_layers()
    if not all(_is_plain(layer) for layer in layers) or "train_step" in vars(model):
        return None
    config = stock_config(model)
    if config is None:
        return None
    optimizer = config["compile_config"]["optimizer"]["config"]
    del optimizer["name"]
    if isinstance(optimizer.get("learning_rate"), float):
        del optimizer["learning_rate"]
    # These can switch on what no config records, such as an exclusion from weight decay.
    switches = {name: value for name, value in hyperparameters.items() if not isinstance(value, float)}
    return _without_names(json.dumps([config, switches], sort_keys=True), [layer.name for layer in layers])


def _is_plain(layer: keras.Layer) -> bool:
    module = type(layer).__module__
    return module.startswith("keras.") and "preprocessing" not in module and "lambda" not in module


def stock_config(thing: Any) -> Any:
    """The object as Keras serialises it, or None if it holds anything but Keras's own classes and functions."""
    try:
        with warnings.catch_warnings(action="ignore"):
            config = keras.saving.serialize_keras_object(thing)
    except Exception:  # whatever cannot be serialised is not stock
        return None
    return config if _is_stock(config) else None


def _is_stock(config: Any) -> bool:
    if isinstance(config, list | tuple):
        return all(map(_is_stock, config))
    if not isinstance(config, dict):
        return True
    if config.get("class_name") in ("__lambda__", "__typespec__"):
        return False
    if "module" in config and not str(config["module"]).startswith("keras"):
        return False
    return all(map(_is_stock, config.values()))


def _without_names(text: str, names: list[str]) -> str:
    """Keras numbers its layers and shared objects anew in every model."""
    for position, name in enumerate(names):
        text = text.replace(json.dumps(name), f"<{position}>")
    return re.sub(r'"shared_object_id": \d+', "", text)
