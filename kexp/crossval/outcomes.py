"""What a trained fold says about its validation rows: predictions, column importance, and signs of a stall."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import keras
import numpy as np

from kexp.crossval.folds import Crew
from kexp.crossval.study import Study
from kexp.data.splits import Fold
from kexp.predictor import Network
from kexp.results import curves, scores
from kexp.training.recorder import Trained
from kexp.training.rows import Array, inference_batch

# A fold must beat the constant by this share: a dead network's error equals it to within noise.
LEAST_GAIN = 0.01
# Importance is measured on as many rows as this many multiplications allow.
IMPORTANCE_WORK, IMPORTANCE_ROWS = 10**10, (50, 2000)
# All columns together get predictions for no more than this share of the rows trained on, or else for these few.
SHARE_OF_TRAINING, FEW_ROWS = 0.3, 8000


@dataclass(frozen=True)
class Outcome:
    """`values` and `importance` come from `scored_epoch`; `network` is the model at its own `best_epoch`."""

    fold: Fold
    trained: Trained
    scored_epoch: int
    values: Array
    importance: dict[str, float]
    best_epoch: int
    network: Network
    stalled: str | None


def network_of(study: Study, fold: Fold, weights: list[Array]) -> Network:
    model = study.trainer.restore(study.member(fold), weights)
    return Network(study.encoder(fold), model, study.trainer.head, study.class_weights(fold))


def examine(crew: Crew, fold: Fold, trained: Trained, scored_epoch: int) -> Outcome:
    study = crew.study
    network = network_of(study, fold, crew.weights_at(scored_epoch, fold, trained))
    model, x = network.model, study.inputs(network.encoder, fold.validation)
    values, importance = network.values(x), _importance(study, fold, network, x, trained.epochs)

    model.set_weights(trained.last)
    dead_layer = _dead_layer(model, x[:256])
    best_epoch = curves.best_epoch(trained.history[study.monitor.name], study.monitor.mode)
    model.set_weights(crew.weights_at(best_epoch, fold, trained))
    learned = _beats_constant(study, fold, values) or (
        not dead_layer and _beats_constant(study, fold, network.values(x))
    )
    stalled = None if learned else _likely_cause(trained, best_epoch, dead_layer)
    return Outcome(fold, trained, scored_epoch, values, importance, best_epoch, network, stalled)


def _importance(study: Study, fold: Fold, network: Network, x: Array, epochs: int) -> dict[str, float]:
    """The rise in error when each column's inputs are shuffled together among validation rows."""
    spans, (fewest, most) = network.encoder.spans, IMPORTANCE_ROWS
    affordable = IMPORTANCE_WORK // max(1, len(spans) * network.model.count_params())
    if affordable < fewest:
        return {}
    random = np.random.default_rng(study.member(fold).seed)
    in_proportion = max(FEW_ROWS, int(SHARE_OF_TRAINING * epochs * len(fold.train))) // max(1, len(spans))
    chosen = random.permutation(len(x))[: min(affordable, max(in_proportion, fewest), most)]
    x, truth = x[chosen], study.truth.take(fold.validation[chosen])
    unshuffled = scores.error(truth, network.values(x), study.metric)

    def rises(columns: Sequence[str]) -> list[float]:
        """Several at once, since a call on few rows is nearly all overhead."""
        copies = np.stack([x] * len(columns))
        for copy, column in zip(copies, columns, strict=True):
            copy[:, spans[column]] = random.permutation(x[:, spans[column]])
        values = np.split(network.values(np.concatenate(copies)), len(columns))
        return [scores.error(truth, each, study.metric) - unshuffled for each in values]

    names, at_once = list(spans), max(1, inference_batch(x) // len(x))
    groups = (names[start : start + at_once] for start in range(0, len(names), at_once))
    return dict(zip(names, chain.from_iterable(map(rises, groups)), strict=True))


def _beats_constant(study: Study, fold: Fold, values: Array) -> bool:
    train, validation = study.truth.take(fold.train), study.truth.take(fold.validation)
    constant = scores.error(validation, scores.constant_values(train, len(values), study.metric), study.metric)
    return scores.error(validation, values, study.metric) < (1 - LEAST_GAIN) * constant


def _dead_layer(model: keras.Model, x: Array) -> str | None:
    """The first layer of a Sequential model whose output no longer depends on the row."""
    if not isinstance(model, keras.Sequential) or not np.ptp(x, axis=0).any():
        return None
    for number, layer in enumerate(model.layers, start=1):
        x = keras.ops.convert_to_numpy(layer(x))
        if np.ptp(x, axis=0).max() < 1e-6:
            return f"the ReLUs of layer {number} have died" if not x.any() else f"layer {number} has saturated"
    return None


def _likely_cause(trained: Trained, best_epoch: int, dead_layer: str | None) -> str:
    if dead_layer:
        return f"{dead_layer}; lower the learning rate or widen the layer"
    loss = trained.history["loss"]
    if best_epoch > 0.9 * trained.epochs:
        return "it was still improving; train for more epochs or raise the learning rate"
    if loss[-1] > loss[0]:
        return "its training loss rose; lower the learning rate"
    return "it learned nothing that holds on new rows; the columns may not predict the target"
