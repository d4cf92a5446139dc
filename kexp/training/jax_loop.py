"""An epoch as one JAX call: `lax.scan` over the model's own stateless steps, and `vmap` over a stack of models."""

import hashlib
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import groupby
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np
from keras.src.saving import serialization_lib
from keras.src.utils import module_utils

from kexp.training.rows import Array, Epoch, Logs, Positions, Rows, check_reported, inference_batch
from kexp.training.work import has_large_convolutions

# The values of the trainable, non-trainable, optimizer and metric variables, as Keras's steps take them.
State = tuple[list[Any], ...]


class _IdleTensorFlow:
    """Keras would import TensorFlow, which takes seconds, to ask whether a value that it saves is TensorFlow's."""

    def __getattr__(self, name: str) -> Any:
        idle = name == "available" and "tensorflow" not in sys.modules
        return False if idle else getattr(module_utils.tensorflow, name)


serialization_lib.tf = _IdleTensorFlow()


class Program:
    """The epoch of one architecture. It is compiled anew for each number of training and validation rows."""

    def __init__(self, model: keras.Model, rows: Rows, batch_size: int) -> None:
        self.names = list(model.get_metrics_result())
        self._model, self._batch_size, self._validation_batch = model, batch_size, inference_batch(rows.x)
        self._tracing = threading.Lock()  # Keras keeps a step's penalties on the model while it is traced
        self._step = jax.jit(self._keras_step, static_argnums=0)
        self._epoch = jax.jit(self._one_epoch)
        self.stacked_epoch = jax.jit(self._stacked_epoch, donate_argnums=0)
        # One batch of each kind, of sizes that are the same for every fold.
        sizes = batch_size, min(len(rows.x), self._validation_batch)
        arguments = _state(model), rows.arrays, *(np.zeros(size, "int32") for size in sizes)
        self._example = self._epoch.trace(*jax.eval_shape(lambda *same: same, *arguments))

    def key(self) -> Hashable:
        """Equal for programs that compute alike. One that calls back into Python is unique."""
        text = self._example.lower().as_text()
        return self if "callback" in text else (hashlib.sha256(text.encode()).hexdigest(), tuple(self.names))

    def compile(self, model: keras.Model, rows: Rows) -> None:
        """Left to the first epoch: JAX can compile whatever it has traced, and `fit` would have to as well."""

    def member_bytes(self) -> int:
        """More than one member of a stack needs: as if no value of a training or validation step were freed."""
        return _bytes_made(self._example.jaxpr)

    def bind(self, model: keras.Model, rows: Rows) -> Epoch:
        data, validation = jax.device_put((rows.arrays, rows.validation))
        variables, weights = [variable for group in _variables(model) for variable in group], model.weights

        def epoch(order: Positions) -> tuple[Logs, Logs, list[Array]]:
            state, results = self._epoch(_state(model), data, order.astype("int32"), validation)
            for variable, value in zip(variables, jax.tree.leaves(state), strict=True):
                variable._direct_assign(value)
            trained, validated = (dict(zip(self.names, row, strict=True)) for row in np.asarray(results).tolist())
            return trained, validated, [np.asarray(weight.value) for weight in weights]

        return epoch

    def _keras_step(self, training: bool, state: State, batch: tuple[Any, ...]) -> State:
        trainable, fixed, optimizer, metrics = state
        with self._tracing:
            if training:
                logs, (trainable, fixed, optimizer, metrics) = self._model.train_step(state, batch)
            else:
                logs, (trainable, fixed, metrics) = self._model.test_step((trainable, fixed, metrics), batch)
        check_reported(logs, self.names, "train_step" if training else "test_step")
        return list(trainable), list(fixed), list(optimizer), list(metrics)

    def _visit(self, training: bool, state: State, data: Any, positions: Any) -> State:
        def step(state: State, batch: Any) -> tuple[State, None]:
            return self._step(training, state, tuple(array[batch] for array in data)), None

        size = self._batch_size if training else self._validation_batch
        full, partial_batch = jnp.split(positions, [len(positions) // size * size])
        if len(full):
            state, _ = jax.lax.scan(step, state, full.reshape(-1, size))
        return step(state, partial_batch)[0] if len(partial_batch) else state

    def _take_results(self, state: State) -> tuple[State, Any]:
        model = self._model
        with keras.StatelessScope(list(zip(model.metrics_variables, state[-1], strict=True))) as scope:
            results = [jnp.mean(jnp.asarray(value, "float32")) for value in model.get_metrics_result().values()]
            model.reset_metrics()
        return (*state[:-1], [scope.get_current_value(each) for each in model.metrics_variables]), jnp.stack(results)

    def _one_epoch(self, state: State, data: Any, order: Any, validation: Any) -> tuple[State, Any]:
        state, trained = self._take_results(self._visit(True, state, data, order))
        state, validated = self._take_results(self._visit(False, state, data, validation))
        # A stack's weights may never leave the device, so the results are what tells of a NaN among them.
        broken = jnp.any(jnp.array([jnp.isnan(weight).any() for weight in state[0]]))
        return state, jnp.where(broken, jnp.nan, jnp.stack([trained, validated]))

    def _stacked_epoch(self, state: State, data: Any, orders: list[Any], validations: list[Any]) -> Any:
        """Folds come in groups of equal size. All take the batches that all have, and then each group its rest."""
        shared = min(order.shape[1] for order in orders) // self._batch_size * self._batch_size
        first = jnp.concatenate([order[:, :shared] for order in orders])
        state = _over_stack(partial(self._visit, True))(state, data, first)
        groups, start = [], 0
        for order, validation in zip(orders, validations, strict=True):
            own = jax.tree.map(
                partial(jax.lax.slice_in_dim, start_index=start, limit_index=start + len(order)), (state, data)
            )
            groups.append(_over_stack(self._one_epoch)(*own, order[:, shared:], validation))
            start += len(order)
        return jax.tree.map(lambda *parts: jnp.concatenate(parts), *groups)


class Stack:
    """Each fold's model at each learning rate, as one state whose first axes are folds and rates."""

    def __init__(
        self, program: Program, models: Sequence[keras.Model], folds: Sequence[Rows], rates: Sequence[float | None]
    ) -> None:
        self._program, self._variables = program, _variables(models[0])
        self._weights, self._folds = models[0].weights, folds

        def stacked(*variables: keras.Variable) -> Array:
            values = np.stack([variable.numpy() for variable in variables])[:, None].repeat(len(rates), axis=1)
            if rates[0] is not None and variables[0] is models[0].optimizer.learning_rate:
                values[:] = rates
            return values

        self._state = jax.tree.map(lambda *each: jnp.array(stacked(*each)), *map(_variables, models))
        self._data = jax.tree.map(lambda *each: jnp.array(np.stack(each)), *(rows.arrays for rows in folds))
        self._validations = jax.device_put(self._grouped([rows.validation for rows in folds]))

    def epoch(self, orders: Sequence[Positions]) -> Array:
        """Results by fold, rate, training or validation, and the program's `names`."""
        arguments = self._state, self._data, self._grouped(orders), self._validations
        self._state, results = self._program.stacked_epoch(*arguments)
        return np.asarray(results)

    def weights(self) -> list[Array]:
        values = dict(zip(map(id, jax.tree.leaves(self._variables)), jax.tree.leaves(self._state), strict=True))
        return list(jax.device_get([values[id(weight)] for weight in self._weights]))

    def _grouped(self, positions: Sequence[Positions]) -> list[Array]:
        groups = groupby(zip(self._folds, positions, strict=True), key=lambda pair: pair[0].sizes)
        return [np.array([each for _, each in group], dtype="int32") for _, group in groups]


def _over_stack(function: Callable[..., Any]) -> Any:
    """The rates of a fold share its rows."""
    return jax.vmap(lambda states, *rows: jax.vmap(lambda state: function(state, *rows))(states))


def _variables(model: keras.Model) -> State:
    groups = model.trainable_variables, model.non_trainable_variables, model.optimizer.variables
    return (*map(list, groups), list(model.metrics_variables))


def _state(model: keras.Model) -> State:
    return tuple([variable.value for variable in group] for group in _variables(model))


def _bytes_made(jaxpr: Any) -> int:
    inner = (part for step in jaxpr.eqns for part in step.params.values() if hasattr(part, "eqns"))
    values = (value.aval for step in jaxpr.eqns for value in step.outvars)
    return sum(value.size * value.dtype.itemsize for value in values) + sum(map(_bytes_made, inner))


def has_accelerator() -> bool:
    return bool(jax.default_backend() != "cpu")


def why_slower(model: keras.Model, batch_size: int) -> str | None:
    slow = has_large_convolutions(model, batch_size) and not has_accelerator()
    return "convolutions this large run slower in XLA's loop" if slow else None


def stack_memory() -> int:
    """The accelerator's bytes, or 0 on the CPU, where folds are better off with a core each."""
    return int((jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0)) if has_accelerator() else 0


def on_cpu() -> AbstractContextManager[Any]:
    allowed = "cpu" in (jax.config.jax_platforms or "cpu")
    return jax.default_device(jax.devices("cpu")[0]) if allowed else nullcontext()


def backend_seeded(seed: int) -> AbstractContextManager[None]:
    """JAX has no global seed."""
    return nullcontext()


def try_test_step(model: keras.Model, batch: tuple[Array, ...]) -> None:
    """On shapes alone, since each operation that JAX runs by itself is compiled first."""
    model._symbolic_build(data_batch=batch)


def feed(rows: Rows, batch_size: int) -> tuple[Any, Callable[[Positions], None]]:
    """Training batches for `model.fit`, and the function that sets the order of their next epoch."""
    order = rows.train.copy()

    class Batches(keras.utils.PyDataset):  # type: ignore[misc]
        num_batches = rows.steps(batch_size)

        def __getitem__(self, step: int) -> tuple[Array, ...]:
            return rows.take(order[step * batch_size : (step + 1) * batch_size])

    return Batches(), partial(np.copyto, order)
