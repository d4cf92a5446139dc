"""The two ways to run epochs: the compiled loop, and `model.fit` as its reference."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import keras
from keras.callbacks import Callback

from kexp.training.backend import loop
from kexp.training.callbacks import acts_within_epochs
from kexp.training.rows import Array, Epoch, Rows, inference_batch


@dataclass(frozen=True)
class Course:
    """What either engine needs in order to train one model."""

    rows: Rows
    batch_size: int
    epochs: int
    seed: int
    callbacks: Sequence[Callback]
    # Receives each epoch's weights as they were validated, before a callback can change them.
    on_weights: Callable[[list[Array]], None]


def run_compiled(model: keras.Model, course: Course, epoch: Epoch) -> None:
    """What `model.fit` does between its batches, around a compiled epoch."""
    rows = course.rows
    steps = rows.steps(course.batch_size)
    callbacks = keras.callbacks.CallbackList(
        course.callbacks, add_history=True, model=model, epochs=course.epochs, steps=steps, verbose=0
    )
    model.stop_training = False
    callbacks.on_train_begin()
    for index in range(course.epochs):
        callbacks.on_epoch_begin(index)
        logs, validated, weights = epoch(rows.order(course.seed, index))
        course.on_weights(weights)
        if len(rows.validation):
            logs |= {f"val_{name}": value for name, value in validated.items()}
        callbacks.on_epoch_end(index, logs)
        if model.stop_training:
            break
    model.optimizer.finalize_variable_values(model.trainable_weights)
    callbacks.on_train_end(logs)


def run_fit(model: keras.Model, course: Course) -> None:
    """`model.fit`, on the same batches in the same order as the compiled loop."""
    rows, validates = course.rows, len(course.rows.validation) > 0
    batches, set_order = loop.feed(rows, course.batch_size)
    first = keras.callbacks.LambdaCallback(on_epoch_begin=lambda index, _: set_order(rows.order(course.seed, index)))
    setattr(
        first,
        "on_test_end" if validates else "on_epoch_end",
        lambda *_: course.on_weights(model.get_weights()),
    )
    model.fit(
        batches,
        validation_data=rows.take(rows.validation) if validates else None,
        validation_batch_size=inference_batch(rows.x),
        epochs=course.epochs,
        callbacks=[first, *course.callbacks],
        shuffle=False,
        verbose=0,
    )


def why_inexact(model: keras.Model, callbacks: Sequence[Callback]) -> str | None:
    """What would make the compiled loop differ from `fit` for this model, if anything."""
    if model.run_eagerly:
        return "the model is compiled with run_eagerly=True"
    for method in ("fit", "evaluate", "make_train_function", "make_test_function"):
        if getattr(type(model), method) is not getattr(keras.Model, method):
            return f"the model has its own {method}"
    for layer in model._flatten_layers():
        if not layer.supports_jit:
            return f"the {type(layer).__name__} layer does not support XLA"
    for callback in filter(acts_within_epochs, callbacks):
        return f"the {type(callback).__name__} callback acts within an epoch"
    return None
