"""The unit of work: train one member, from its seed, for a number of epochs."""

import tempfile
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import keras

from kexp.errors import InputError, described
from kexp.training import engines
from kexp.training.backend import loop
from kexp.training.builder import Builder, Built
from kexp.training.callbacks import Callbacks, Script, fresh, redirect
from kexp.training.dropout import hash_dropout
from kexp.training.head import Head
from kexp.training.hyperparameters import BATCH_SIZE, Values
from kexp.training.metrics import Monitor, prepare
from kexp.training.programs import Programs
from kexp.training.recorder import Recorder, Trained, Watcher
from kexp.training.rows import Array, Rows
from kexp.training.unweighting import validate_unweighted


@dataclass(frozen=True)
class Member:
    """One model to train. The same member on the same rows always ends with the same weights."""

    name: str
    hyperparameters: Values
    seed: int
    epochs: int
    # Where its callbacks write, inside the places that they name.
    folder: Path
    # Bytes that may be spent on keeping the weights of past epochs.
    budget: int = 0
    # The epoch to end at, when that is before the `epochs` that its schedule is laid out for.
    stop_at: int | None = None
    script: Script | None = None
    # False for a second training, whose callbacks must not overwrite the files of the first.
    keeps_files: bool = True


@dataclass(frozen=True)
class Trainer:
    """Trains members of one builder, from any number of threads."""

    builder: Builder
    head: Head
    monitor: Monitor
    batch_size: int
    callbacks: Callbacks = ()
    engine: Literal["auto", "compiled", "fit"] = "auto"
    programs: Programs = field(default_factory=Programs)
    # Whether a single model has enough work for a GPU.
    large: bool = False

    @property
    def on_accelerator(self) -> bool:
        return self.stacks or (self.large and loop.has_accelerator())

    @property
    def stacks(self) -> bool:
        """Whether members train together as one program. A callback needs a model of its own."""
        return self.engine == "compiled" and not self.callbacks and loop.stack_memory() > 0

    def settle_engine(self, built: Built, rows: Rows) -> tuple["Trainer", str | None]:
        """This trainer with its engine decided for a prepared model, and the reason if it fell back to `fit`.

        Whether XLA can compile a model shows only by trying. The folds then reuse that program.
        """
        if self.engine == "fit":
            return self, None
        reason = engines.why_inexact(built.model, fresh(self.callbacks))
        if self.engine == "auto":
            reason = reason or loop.why_slower(built.model, built.batch_size or self.batch_size)
        reason = reason or self._why_uncompilable(built, rows)
        if reason and self.engine == "compiled":
            raise InputError(f"the compiled engine cannot run this model: {reason}. Use --engine auto.")
        return replace(self, engine="fit" if reason else "compiled"), reason

    def _why_uncompilable(self, built: Built, rows: Rows) -> str | None:
        try:
            with self.placed():
                self.program(built, rows).compile(built.model, rows)
        except NotImplementedError as limit:
            return str(limit)
        except Exception as error:  # if the model itself is at fault, `fit` will say so
            return f"XLA could not compile it ({described(error)[:160]})"
        return None

    def program(self, built: Built, rows: Rows) -> loop.Program:
        return self.programs.find(built.model, built.hyperparameters, rows, built.batch_size or self.batch_size)

    def prepared(self, member: Member, rows: Rows) -> Built:
        """The member's fresh model, ready for its first step."""
        batch_size = member.hyperparameters.get(BATCH_SIZE, self.batch_size)
        builder = self.builder.for_steps(member.epochs * rows.steps(batch_size))
        with self.placed():
            built = builder.build(member.hyperparameters, member.seed)
            _calibrate(built.model, rows)
            hash_dropout(built.model)
            prepare(built.model, self.head, rows.take(rows.train[:2]))
        if rows.class_weights is not None:
            validate_unweighted(built.model, self.head, rows.class_weights)
        return built

    def train(self, member: Member, rows: Rows, watch: Watcher = lambda history: False) -> Trained:
        place = nullcontext(member.folder) if member.keeps_files else tempfile.TemporaryDirectory()
        with place as folder, self.placed():
            built = self.prepared(member, rows)
            model, recorder = built.model, Recorder(member.name, self.monitor, member.budget, watch)
            callbacks = recorder.after(self._callbacks(member, model, Path(folder)), model)
            batch_size, epochs = built.batch_size or self.batch_size, member.stop_at or member.epochs
            course = engines.Course(rows, batch_size, epochs, member.seed, callbacks, recorder.note_weights)
            if self.engine == "fit":
                engines.run_fit(model, course)
            else:
                engines.run_compiled(model, course, self.program(built, rows).bind(model, rows))
        return replace(recorder.trained, final=model.get_weights())

    def placed(self) -> AbstractContextManager[Any]:
        """A small model that trains alone stays on the CPU, which ends a step before a GPU has begun it."""
        return nullcontext() if self.large else loop.on_cpu()

    def _callbacks(self, member: Member, model: keras.Model, folder: Path) -> list[keras.callbacks.Callback]:
        callbacks = fresh(self.callbacks)
        if member.script and callbacks:
            callbacks = member.script.around(callbacks, model)
        redirect(callbacks, folder)
        return callbacks

    def restore(self, member: Member, weights: list[Array]) -> keras.Model:
        """The member's model as its builder wrote it, holding these weights."""
        model = self.builder.build(member.hyperparameters, member.seed).model
        model.set_weights(weights)
        return model


def _calibrate(model: keras.Model, rows: Rows) -> None:
    """Let each layer that asks for it set its statistics from those of this member's training rows that count."""
    counted = rows.train if rows.weights is None else rows.train[rows.weights[rows.train] > 0]
    for layer in model._flatten_layers():
        if hasattr(layer, "calibrate"):
            layer.calibrate(rows.x[counted], rows.y[counted])
