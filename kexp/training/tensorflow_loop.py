"""An epoch as one TensorFlow call, around the model's own `train_step` and `test_step`.

The full batches run as one loop, in XLA unless they hold large convolutions. The last, partial batch and the
validation run as a plain graph in the same call: their sizes differ from fold to fold, and XLA would compile again
for each size.
"""

import random
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python import _pywrap_tfe
from tensorflow.python.eager import context
from tensorflow.python.framework import op_callbacks

from kexp.training import fusion, graphs
from kexp.training.rows import Array, Epoch, Logs, Positions, Rows, check_reported, inference_batch
from kexp.training.work import has_large_convolutions, is_large, is_small

# Each fold has a model of its own, which TensorFlow mistakes for one being traced again and again.
tf.get_logger().addFilter(lambda record: "triggered tf.function retracing" not in record.getMessage())

_compiler = fusion.Compiler(_pywrap_tfe.__file__, tf.__version__)


class Program:
    """The traced epoch of one architecture. Any model of that architecture can run it, on its own variables."""

    def __init__(self, model: keras.Model, rows: Rows, batch_size: int) -> None:
        self._model = model  # a trace dies with the variables that it was made on
        self._batch_size = batch_size
        self._names = list(model.get_metrics_result())
        specs = tuple(tf.TensorSpec((None, *array.shape[1:]), array.dtype) for array in rows.arrays)
        test_step = _traced(model.test_step, model, specs)
        promising = _may_fuse(model, batch_size) and fusion.gains(test_step.graph)
        train_step = _traced(model.train_step, model, specs, to_fuse=promising)
        self._fused = promising and fusion.gains(train_step.graph)
        self._epoch = _trace_epoch(model, train_step, test_step, specs, batch_size, inference_batch(rows.x))
        self._compiled_for: set[int] = set()
        positions = {id(handle): position for position, handle in enumerate(_handles(model))}
        self._captured = [positions.get(id(handle)) for handle in self._epoch.captured_inputs]

    def key(self) -> Hashable:
        """Equal for programs that compute alike. One that holds more than its model's variables is unique."""
        if None in self._captured:
            return self
        return graphs.digest(self._epoch.graph.as_graph_def()), tuple(self._captured), tuple(self._names)

    def compile(self, model: keras.Model, rows: Rows) -> None:
        """By running an epoch of no rows. Whether XLA can shows only by trying."""
        if len(rows.x) not in self._compiled_for:
            with _compiler.turn(self._fused):
                self._bound(model, replace(rows, validation=rows.validation[:0]))(rows.train[:0])
            self._compiled_for.add(len(rows.x))

    def bind(self, model: keras.Model, rows: Rows) -> Epoch:
        self.compile(model, rows)
        return self._bound(model, rows)

    def _bound(self, model: keras.Model, rows: Rows) -> Epoch:
        handles = _handles(model)
        state = [
            own if position is None else handles[position]
            for own, position in zip(self._epoch.captured_inputs, self._captured, strict=True)
        ]
        data = [tf.constant(array) for array in (*rows.arrays, rows.validation.astype("int32"))]
        room = max(len(rows.x), self._batch_size)

        def epoch(order: Positions) -> tuple[Logs, Logs, list[Array]]:
            padded = np.zeros(room + 1, dtype="int32")
            padded[: len(order)], padded[-1] = order, len(order)
            results, *weights = self._epoch.inference_fn.call_flat(*data, tf.constant(padded), *state)
            trained, validated = (dict(zip(self._names, row, strict=True)) for row in results.numpy().tolist())
            return trained, validated, [weight.numpy() for weight in weights]

        return epoch


def _may_fuse(model: keras.Model, batch_size: int) -> bool:
    on_gpu = has_accelerator() and is_large(model, batch_size)
    return _compiler.can_fuse and is_small(model, batch_size) and not on_gpu


def _trace_epoch(
    model: keras.Model, train_step: Any, test_step: Any, specs: Any, batch_size: int, validation_batch: int
) -> Any:
    xla = has_accelerator() or not has_large_convolutions(model, batch_size)

    def repeat(step: Any, data: Any, times: Any, positions: Callable[[Any], Any]) -> None:
        def body(i: Any) -> tuple[Any]:
            step(tuple(tf.gather(array, positions(i)) for array in data))
            return (i + 1,)

        tf.while_loop(lambda i: i < times, body, (0,))

    def full_batches(data: Any, order: Any, steps: Any) -> None:
        repeat(train_step, data, steps, lambda i: tf.slice(order, [i * batch_size], [batch_size]))

    def take_results() -> Any:
        results = [tf.reduce_mean(tf.cast(value, tf.float32)) for value in model.get_metrics_result().values()]
        model.reset_metrics()
        return tf.stack(results)

    def epoch(data: Any, validation: Any, order: Any) -> Any:
        # `order` is padded to one length for all folds, and ends with its true length.
        count, results = order[-1], tf.function(take_results, autograph=False)
        full = count // batch_size
        tf.function(full_batches, jit_compile=xla, autograph=False)(data, order, full)
        repeat(train_step, data, tf.sign(count % batch_size), lambda _: order[full * batch_size : count])
        trained, batches = results(), -(-tf.size(validation) // validation_batch)
        repeat(test_step, data, batches, lambda i: validation[i * validation_batch : (i + 1) * validation_batch])
        return tf.stack([trained, results()]), *(weight.value.read_value() for weight in model.weights)

    positions = tf.TensorSpec([None], tf.int32)
    return tf.function(epoch, autograph=False).get_concrete_function(specs, positions, positions)


def _traced(step: Callable[[Any], Logs], model: keras.Model, specs: Any, to_fuse: bool = False) -> Any:
    def without_logs(batch: Any) -> None:
        with _transposes_apart() if to_fuse else nullcontext():
            check_reported(step(batch), model.get_metrics_result(), step.__name__)

    return tf.function(without_logs, autograph=False).get_concrete_function(specs)


@contextmanager
def _transposes_apart() -> Iterator[None]:
    """A fused kernel has fast code for plain matrix products only, and gradients ask for transposed ones."""

    def plain(kind: Any, inputs: Any, attributes: Any, outputs: Any, **_: Any) -> Any:
        if tf.compat.as_str(kind) != "MatMul" or not tf.is_symbolic_tensor(outputs[0]):
            return None
        flips = [outputs[0].op.get_attr(name) for name in ("transpose_a", "transpose_b")]
        factors = (tf.transpose(each) if flip else each for each, flip in zip(inputs, flips, strict=True))
        return [tf.matmul(*factors)] if any(flips) else None

    op_callbacks.add_op_callback(plain)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(plain)


def _handles(model: keras.Model) -> list[Any]:
    variables = (*model.variables, *model.optimizer.variables, *model.metrics_variables)
    return [variable.value.handle for variable in variables]


def why_slower(model: keras.Model, batch_size: int) -> str | None:
    """Never slower than `fit`: where XLA would be, the loop does without it."""
    return None


def stack_memory() -> int:
    """TensorFlow's steps change their variables in place, so its models cannot be stacked."""
    return 0


def has_accelerator() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def on_cpu() -> Any:
    return tf.device("/CPU:0")


def try_test_step(model: keras.Model, batch: tuple[Array, ...]) -> None:
    model.test_step(tuple(map(tf.constant, batch)))


@contextmanager
def backend_seeded(seed: int) -> Iterator[None]:
    """`tf.random.set_seed`, which empties TensorFlow's kernel cache, and so costs every fold a quarter second.

    Here the cache is emptied only if something drew from the seed, since such kernels remember their draws.
    """
    state = context.context()
    before = state._seed, getattr(state, "_rng", None)
    state._seed, state._rng = seed, random.Random(seed)
    try:
        yield
    finally:
        if state._rng.getstate() != random.Random(seed).getstate():
            tf.random.set_seed(seed)
        state._seed, state._rng = before


def feed(rows: Rows, batch_size: int) -> tuple[Any, Callable[[Positions], None]]:
    """Training batches for `model.fit`, and the function that sets the order of their next epoch."""
    order, data = tf.Variable(rows.train, trainable=False), [tf.constant(array) for array in rows.arrays]

    def batch(start: Any) -> tuple[Any, ...]:
        return tuple(tf.gather(array, order[start : start + batch_size]) for array in data)

    return tf.data.Dataset.range(0, len(rows.train), batch_size).map(batch), order.assign
