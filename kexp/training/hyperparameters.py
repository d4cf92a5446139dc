"""The `hp` that a builder receives, which is keras-tuner's own."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
from keras_tuner import HyperModel, HyperParameters
from keras_tuner.engine.hyperparameters import Fixed

from kexp.errors import InputError, listed, not_found

Values = Mapping[str, Any]
BATCH_SIZE = "batch_size"


def holding(values: Values) -> HyperParameters:
    """An `hp` that answers with these values, and with the default for any other name."""
    hp = HyperParameters()
    hp.values = dict(values)
    return hp


def used(hp: HyperParameters) -> dict[str, Any]:
    """The values that the builder asked for, without those of inactive conditions."""
    return {entry.name: hp.values[entry.name] for entry in hp.space if hp.is_active(entry)}


def space_of(hp: HyperParameters, fixed: Values) -> list[dict[str, Any]]:
    """The search space as plain data, in which each `fixed` hyperparameter has its one value."""
    pinned = HyperParameters()
    pinned.merge([Fixed(e.name, fixed[e.name], conditions=e.conditions) if e.name in fixed else e for e in hp.space])
    return list(pinned.get_config()["space"])


def check_fixed(values: Values, hp: HyperParameters) -> None:
    """Refuse a `--set` that the builder never asks for, or that is of the wrong type."""
    entries = {entry.name: entry for entry in hp.space}
    for name, value in values.items():
        if name not in entries and name != BATCH_SIZE:
            raise not_found("hyperparameter", name, list(entries), "the builder")
        example = entries[name].default if name in entries else 1
        if not isinstance(value, int | float if isinstance(example, float) else type(example)):
            raise InputError(f"hyperparameter {name} is set to {value!r}; expected a value like {example!r}.")


class _CalledFit(Exception):
    pass


class _FitListener:
    """Stands in for the model, to hear what a `HyperModel.fit` would pass on."""

    def fit(self, *data: Any, **options: Any) -> NoReturn:
        raise _CalledFit(data, options)


def batch_size_from_fit(hypermodel: Any, hp: HyperParameters) -> int | None:
    """The batch size that a HyperModel's own `fit` chooses, which is how keras-tuner users sweep it."""
    if not isinstance(hypermodel, HyperModel) or type(hypermodel).fit is HyperModel.fit:
        return None
    x, y, changes = np.zeros((2, 1)), np.zeros(2), ["the training loop"]
    try:
        hypermodel.fit(hp, _FitListener(), x, y)
    except _CalledFit as call:
        data, options = call.args
        passed = {**dict(enumerate(data)), **options}
        harmless = (BATCH_SIZE, "verbose")
        changes = [
            name if isinstance(name, str) else "the data"
            for name, value in passed.items()
            if name not in harmless and value is not x and value is not y
        ]
        if not changes:
            return passed.get(BATCH_SIZE)
    except (AttributeError, TypeError, KeyError):
        pass
    raise InputError(
        f"{type(hypermodel).__name__}.fit changes {listed(changes)}, but kexp runs the training itself and takes "
        "only batch_size from it. Give epochs, callbacks and weights to kexp.Task instead."
    )
