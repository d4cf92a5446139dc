"""Calling a user's builder: with the arguments it asks for, and from a seed."""

import inspect
import random
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import keras
import numpy as np
from keras.src.backend.common import global_state

from kexp.errors import InputError, described
from kexp.training.backend import loop
from kexp.training.hyperparameters import BATCH_SIZE, Values, batch_size_from_fit, holding, used

# Seeds are global, so two builds must not overlap.
_BUILDING = threading.RLock()
_METRICS_IN_USE: weakref.WeakSet[keras.Metric] = weakref.WeakSet()
# An argument with one of these names and a default of its own probably means something else.
PLAIN_WORDS = ("kind", "numbers", "rows", "steps")


@dataclass(frozen=True)
class Shape:
    """What a builder may ask about the data."""

    row: tuple[int, ...]
    outputs: int
    classes: int = 0
    kind: str = "regression"
    # How many of the inputs, from the first, are scaled numbers; the rest are flags, waves and one-hot columns.
    numbers: int = 0
    rows: int = 1
    steps: int = 1

    def by_name(self) -> dict[str, Any]:
        inputs = self.row[0] if len(self.row) == 1 else self.row
        return {
            **dict.fromkeys(("inputs", "n_inputs", "input_dim", "input_size", "n_features", "num_features"), inputs),
            **dict.fromkeys(("outputs", "n_outputs", "output_dim", "output_size"), self.outputs),
            **dict.fromkeys(("n_classes", "num_classes"), self.classes),
            "input_shape": self.row,
            **{name: getattr(self, name) for name in ("kind", "numbers", "rows", "steps")},
        }


@dataclass(frozen=True)
class Built:
    """A fresh model, with the `hp` that its builder filled in."""

    model: keras.Model
    hp: Any
    batch_size: int | None

    @property
    def hyperparameters(self) -> dict[str, Any]:
        return used(self.hp)


@dataclass(frozen=True)
class Builder:
    """A function or `HyperModel` that makes a compiled model, and the shape of the data it is for."""

    function: Any
    shape: Shape
    # Keras keeps the policy per thread, so it is carried from the caller's to the folds'.
    dtype_policy: str = field(default_factory=lambda: keras.config.dtype_policy().name)

    def for_steps(self, steps: int) -> "Builder":
        return replace(self, shape=replace(self.shape, steps=steps))

    def asks_for(self, name: str) -> bool:
        return name in self._arguments(self._callable(), hp=None)

    def _declare(self, values: Values) -> Built:
        hp = holding(values)
        call = self._callable()
        arguments = self._arguments(call, hp)
        try:
            model = call(**arguments)
        except (Exception, SystemExit) as error:
            taken = "".join(
                f'\nIts argument "{n}" was taken for hp.' for n, v in arguments.items() if v is hp and n != "hp"
            )
            raise InputError(f"the builder failed: {described(error)}{taken}") from error
        _check_compiled(model)
        _unshare_metrics(model)
        return Built(model, hp, batch_size_from_fit(self.function, hp) or hp.values.get(BATCH_SIZE))

    def build(self, values: Values, seed: int, weights: bool = True) -> Built:
        """A model with weights that depend on the seed alone."""
        with seeded(seed):
            keras.config.set_dtype_policy(self.dtype_policy)
            built = self._declare(values)
            if weights:
                _create_weights(built.model, self.shape.row)
        return built

    def _callable(self) -> Callable[..., Any]:
        if isinstance(self.function, keras.Model):
            raise InputError(
                "build is a model; expected a function that returns a new one, since each fold starts afresh. "
                "Pass build=build_model, not build=build_model()."
            )
        call = getattr(self.function, "build", self.function)
        if not callable(call):
            raise InputError(f"build is {self.function!r}; expected a function that returns a compiled model.")
        return call  # type: ignore[no-any-return]

    def _arguments(self, call: Callable[..., Any], hp: Any) -> dict[str, Any]:
        offered = {"hp": hp, **self.shape.by_name()}
        parameters = inspect.signature(call).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        asked = [p.name for p in named if p.default is p.empty or p.name not in PLAIN_WORDS]
        arguments = {name: offered[name] for name in asked if name in offered}
        unknown = [p.name for p in named if p.name not in offered and p.default is p.empty]
        if unknown == [p.name for p in named[:1]] and "hp" not in arguments:
            return arguments | dict.fromkeys(unknown, hp)
        if unknown:
            raise InputError(
                f'the builder needs an argument "{unknown[-1]}", which kexp cannot supply. '
                "Give it a default, or ask for hp, inputs, outputs or input_shape."
            )
        return arguments


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators that Keras draws from, and hand them back as they were.

    Keras's numbering of names starts afresh too, or the second fold's "auc" would be "auc_1".
    """
    with _BUILDING, loop.backend_seeded(seed):
        python_state, numpy_state = random.getstate(), np.random.get_state()
        names = global_state.get_global_attribute("object_name_uids")
        global_state.set_global_attribute("object_name_uids", None)
        random.seed(seed)
        np.random.seed(seed)
        global_state.set_global_attribute("global_seed_generator", keras.random.SeedGenerator(seed))
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            global_state.set_global_attribute("object_name_uids", names)


def _check_compiled(model: Any) -> None:
    if not isinstance(model, keras.Model):
        raise InputError(f"the builder returned {model!r}; expected a Keras model. End it with `return model`.")
    if not model.compiled or model.optimizer is None:
        raise InputError(
            "the builder returned a model that is not compiled. "
            'Call model.compile(optimizer="adam", loss=…) before returning it.'
        )


def _unshare_metrics(model: keras.Model) -> None:
    """Metrics made outside the builder would count the rows of every fold that trains at the same time."""

    def own(metric: Any) -> Any:
        if not isinstance(metric, keras.Metric):
            return metric
        if metric in _METRICS_IN_USE:
            return type(metric).from_config(metric.get_config())
        _METRICS_IN_USE.add(metric)
        return metric

    if compiled := model._compile_metrics:
        try:
            for group in ("_user_metrics", "_user_weighted_metrics"):
                setattr(compiled, group, keras.tree.map_structure(own, getattr(compiled, group)))
        except Exception as error:
            raise InputError(f"cannot copy a metric ({described(error)}). Create it inside the builder.") from error


def _create_weights(model: keras.Model, row: tuple[int, ...]) -> None:
    declared = getattr(model, "input_shape", None) if model.built else None
    if isinstance(declared, list | dict):
        raise InputError(f"the model has {len(declared)} inputs; kexp feeds one. Join them into one Input.")
    if declared and not _fits(declared[1:], row):
        raise InputError(
            f"the model takes rows of shape {declared[1:]}, but the encoded data has {row}. "
            "Leave the Input layer out, or size it from an argument: def build(inputs)."
        )
    try:
        output = model(np.zeros((2, *row), dtype="float32"), training=False)
    except Exception as error:
        raise InputError(f"the model cannot take rows of shape {row}: {described(error)}") from error
    if isinstance(output, list | tuple | dict):
        raise InputError(
            f"the model has {len(output)} outputs; kexp expects one. Give one last layer a unit for each target."
        )


def _fits(declared: tuple[int | None, ...], row: tuple[int, ...]) -> bool:
    """Keras adds or removes a last axis of size 1 by itself."""
    wanted, given = ([size for size in shape if size != 1] for shape in (declared, row))
    return len(wanted) == len(given) and all(a in (None, b) for a, b in zip(wanted, given, strict=True))
