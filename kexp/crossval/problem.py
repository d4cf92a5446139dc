"""A task's table, made ready: its rows split and checked, and its inputs laid out. None of this needs Keras."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from kexp.data.dataset import Dataset
from kexp.data.encoding import Encoder, Layout, plan_layout
from kexp.data.leaks import check_leaks
from kexp.data.splits import Fold, Split, split_rows
from kexp.data.target import Target, describe_target
from kexp.data.weights import check_class_settings, class_weights
from kexp.results.scores import Truth
from kexp.settings import Settings


@dataclass(frozen=True)
class Recipe:
    """What a task is, apart from its table. With no `build`, the model is the built-in one."""

    name: str
    settings: Settings
    build: Any = None
    callbacks: Any = ()
    splitter: Any = None
    command: str | None = None


class _Encoders(dict[tuple[int, int], Encoder]):
    """By repeat and fold. A copy in another process is empty, since a thread may be adding to this one."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Encoders, ()


@dataclass(frozen=True)
class Problem:
    recipe: Recipe
    dataset: Dataset
    truth: Truth
    split: Split
    layout: Layout
    _encoders: _Encoders = field(default_factory=_Encoders, kw_only=True)

    @property
    def settings(self) -> Settings:
        return self.recipe.settings

    @property
    def target(self) -> Target:
        return self.truth.target

    def with_settings(self, **changed: Any) -> Self:
        """For settings that leave the rows, folds and model as they are."""
        return replace(self, recipe=replace(self.recipe, settings=replace(self.settings, **changed)))

    def encoder(self, fold: Fold) -> Encoder:
        """Fitted on the fold's training rows alone."""
        if (key := (fold.repeat, fold.number)) not in self._encoders:
            self._encoders[key] = self.layout.fit(self.dataset.features, fold.train)
        return self._encoders[key]

    def class_weights(self, fold: Fold) -> NDArray[Any] | None:
        return class_weights(self.settings.class_weight, self.target, self.truth.y[fold.train])

    def inputs(self, encoder: Encoder, positions: NDArray[np.intp]) -> NDArray[np.float32]:
        """Encoded a block at a time, so that a large table is never copied whole."""
        x = np.empty((len(positions), *self.layout.shape), dtype=np.float32)
        for start in range(0, len(positions), 2**16):
            block = slice(start, start + 2**16)
            x[block] = encoder.transform(self.dataset.features.take(positions[block], axis=0))
        return x


def target_of(dataset: Dataset, settings: Settings, kind: Literal["regression", "classification"] | None) -> Target:
    target = describe_target(dataset, kind, settings.positive)
    check_class_settings(settings, target)
    return target


def pose(recipe: Recipe, dataset: Dataset, target: Target) -> Problem:
    split = split_rows(dataset, target, recipe.settings, recipe.splitter)
    check_leaks(dataset, target, split.train, recipe.settings)
    truth = Truth(target, target.encode(dataset.truth), dataset.weights)
    return Problem(recipe, dataset, truth, split, plan_layout(dataset, split.train, recipe.settings.scale))
