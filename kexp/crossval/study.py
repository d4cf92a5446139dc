"""A problem together with a builder that has been tried on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import keras
import numpy as np

from kexp import models
from kexp.crossval.problem import Problem, Recipe
from kexp.data.dataset import Dataset
from kexp.data.encoding import Layout, plan_layout
from kexp.data.splits import Fold
from kexp.data.target import Target, describe_target
from kexp.errors import InputError
from kexp.training.builder import Builder, Built, Shape
from kexp.training.callbacks import check_monitors, fresh
from kexp.training.head import Head, implied_kind, read_head
from kexp.training.hyperparameters import Values, check_fixed, space_of
from kexp.training.metrics import Monitor, choose_monitor
from kexp.training.rows import Rows
from kexp.training.trainer import Member, Trainer
from kexp.training.work import is_large

USUAL_EPOCHS, USUAL_BATCH_SIZE = 100, 32


@dataclass(frozen=True)
class Study(Problem):
    """Everything that a fold needs, in this process or another. `hyperparameters` are those in use."""

    trainer: Trainer
    epochs: int
    hyperparameters: Values
    space: Sequence[Mapping[str, Any]] = ()
    engine_reason: str | None = None

    @property
    def monitor(self) -> Monitor:
        return self.trainer.monitor

    @property
    def whole(self) -> Fold:
        """All training rows, as the fold of a refit."""
        return Fold(repeat=0, number=0, train=self.split.train, validation=self.split.train[:0])

    @property
    def metric(self) -> str:
        """The error by which runs are ranked and columns matter."""
        if self.target.kind != "regression":
            return "log_loss"
        return "mae" if self.monitor.is_mae else "rmse"

    def member(self, fold: Fold) -> Member:
        """The seed belongs to the fold, so no result depends on which thread or process ran it."""
        name = f"fold {fold.number}" if fold.number else "the refit"
        if fold.number and self.split.folds[-1].repeat > 1:
            name = f"repeat {fold.repeat} {name}"
        seed = np.random.SeedSequence([self.settings.seed, fold.repeat, fold.number]).generate_state(1)[0]
        folder = Path(name.removeprefix("the ").replace(" ", "_"))
        return Member(name, self.hyperparameters, int(seed) // 2, self.epochs, folder)

    def encode(self, fold: Fold) -> Rows:
        """The non-test rows, encoded by what the fold's training rows alone have shown."""
        used, truth = self.split.train, self.truth.take(self.split.train)
        train, validation = np.searchsorted(used, fold.train), np.searchsorted(used, fold.validation)
        by_class = self.class_weights(fold)
        weights = None if truth.weights is None else truth.weights.astype("float32")
        if weights is not None and self.recipe.build is None:
            weights /= weights[train].mean()  # the built-in model's penalty is sized for rows that weigh about 1
        if by_class is not None:
            weights = np.ones(len(used), dtype="float32") if weights is None else weights
            weights[train] *= by_class[truth.y[train]]
        x, y = self.inputs(self.encoder(fold), used), self.trainer.head.labels(truth.y)
        return Rows(x, y, weights, train, validation, by_class)

    def trying(self, values: Values, monitor: Monitor | None = None) -> tuple["Study", Built]:
        """This study with the builder's model for these values checked against the data, and that model."""
        fold, settings = self.split.folds[0], self.settings
        encoded = self.encode(fold)
        size = len(self.target.classes) if self.target.kind == "binary" else self.target.outputs
        with self.trainer.placed():
            built = self.trainer.builder.build(values, seed=0)
            _check_scaled_once(built.model, self.layout)
            head = read_head(built.model, self.target.kind, size, encoded.x[encoded.train[:64]])
        rows = replace(encoded, y=head.labels(self.truth.y[self.split.train]))
        study = replace(self, hyperparameters={**values, **built.hyperparameters})
        large = is_large(built.model, built.batch_size or self.trainer.batch_size)
        trainer = replace(self.trainer, head=head, engine=settings.engine, large=large)
        probe = trainer.prepared(study.member(fold), rows)
        _check_afresh(built, probe)
        check_monitors(fresh(self.recipe.callbacks), probe.model)
        monitor = monitor or self._monitor_of(probe.model)
        trainer, reason = replace(trainer, monitor=monitor).settle_engine(probe, rows)
        return replace(study, trainer=trainer, engine_reason=reason), built

    def _monitor_of(self, model: keras.Model) -> Monitor:
        """Keras's MAE ignores row weights, and the built-in model aims at the mean, so those go by the loss."""
        settings, recipe = self.settings, self.recipe
        by_mae = self.target.kind == "regression" and self.truth.weights is None and recipe.build is not None
        return choose_monitor(model, settings.monitor, settings.mode, by_mae, more=bool(recipe.callbacks))


def kind_by_loss(recipe: Recipe, dataset: Dataset) -> Literal["regression", "classification"] | None:
    """What the builder's loss is for. It is built for the kind that the target suggests, to find out."""
    layout = plan_layout(dataset, np.arange(len(dataset)), recipe.settings.scale)
    shape = _shape(layout, describe_target(dataset), len(dataset))
    builder = Builder(
        recipe.build, replace(shape, classes=shape.classes or min(dataset.truth.iloc[:, 0].nunique(), 1000))
    )
    return implied_kind(builder.build(recipe.settings.hyperparameters, seed=0, weights=False).model)


def plan_study(problem: Problem) -> tuple[Study, Built]:
    """Try the builder on the rows, so that every mistake shows before any training."""
    recipe, settings, target = problem.recipe, problem.settings, problem.target
    shape = _shape(problem.layout, target, len(problem.split.train))
    epochs, batch_size = USUAL_EPOCHS, USUAL_BATCH_SIZE
    if recipe.build is None:
        epochs, batch_size = models.plan(shape.rows, int(np.prod(shape.row)), shape.outputs)
    # The head, the monitor and the size are provisional until a model has been tried.
    trainer = Trainer(
        Builder(models.build if recipe.build is None else recipe.build, shape),
        Head(target.kind, target.outputs),
        Monitor("val_loss", "min"),
        settings.batch_size or batch_size,
        recipe.callbacks,
        large=True,
    )
    draft = Study(**vars(problem), trainer=trainer, epochs=settings.epochs or epochs, hyperparameters={})
    study, built = draft.trying(settings.hyperparameters)
    check_fixed(settings.hyperparameters, built.hp)
    return replace(study, space=space_of(built.hp, settings.hyperparameters)), built


def _shape(layout: Layout, target: Target, rows: int) -> Shape:
    numbers = int(np.prod(layout.array_shape)) if layout.array_shape else len(layout.measured)
    return Shape(layout.shape, target.outputs, len(target.classes), target.kind, numbers, rows)


def _check_scaled_once(model: keras.Model, layout: Layout) -> None:
    first = next((layer for layer in model.layers if not isinstance(layer, keras.layers.InputLayer)), None)
    adapted = isinstance(first, keras.layers.Normalization) and (np.any(first.mean) or np.any(first.variance != 1))
    if adapted and layout.scale != "none":
        raise InputError(
            "the model begins with a Normalization layer that is already adapted, so its inputs would be scaled "
            "twice. Remove it, since kexp scales each fold by its own training rows; or pass --scale none, if "
            "its statistics come from no validation or test row."
        )


def _check_afresh(first: Built, second: Built) -> None:
    def learning(built: Built) -> set[int]:
        return {id(built.model.optimizer), *map(id, built.model.trainable_weights)}

    if learning(first) & learning(second):
        raise InputError(
            "the builder returns the same layers or optimizer each time, so a fold would start from what "
            "another had learned. Create the model and its optimizer inside the builder."
        )
