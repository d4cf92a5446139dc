"""Many models of one architecture, trained on an accelerator as one program."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import Any

import keras
import numpy as np

from kexp.errors import TrainingError
from kexp.training.backend import loop
from kexp.training.builder import Builder, Built
from kexp.training.callbacks import has_settable_rate
from kexp.training.programs import config_key
from kexp.training.recorder import Recorder, Trained, Watcher
from kexp.training.rows import Rows
from kexp.training.trainer import Member, Trainer

# One stack compiles while another trains. Together they keep to half of the device's memory.
STACKS_AT_ONCE = 4

# None stands for the rate that the builder gave.
Rate = float | None
# A member that diverges leaves the rest of its stack unharmed.
Ending = Trained | TrainingError


@dataclass(frozen=True)
class Kin:
    """Models with the same `key` differ in their learning `rate` alone."""

    key: str
    rate: float


@dataclass(frozen=True)
class _Fold:
    member: Member
    rows: Rows
    model: keras.Model
    program: Any


def kinship(builder: Builder, built: Built) -> Kin | None:
    """None where it cannot be proved. `built` was not told its steps, from which a builder may work out the rate."""
    model, config = built.model, config_key(built.model, built.hyperparameters)
    if config is None or not has_settable_rate(model) or builder.asks_for("steps"):
        return None
    digest = hashlib.sha256(f"{config}{built.batch_size}".encode())
    for variable in model.variables:  # a builder can set weights, which no config shows
        digest.update(variable.numpy().tobytes())
    return Kin(digest.hexdigest(), float(model.optimizer.learning_rate.numpy()))


def train_stacked(
    trainer: Trainer,
    folds: Iterable[tuple[Member, Rows]],
    watcher: Callable[[Member], Watcher],
    rates: Sequence[Rate] = (None,),
) -> Iterator[tuple[Member, list[Ending]]]:
    """Each member with its ending at each rate, in no set order. When one is told to stop, its whole stack does."""

    def prepared(member: Member, rows: Rows) -> _Fold:
        built = trainer.prepared(member, rows)
        return _Fold(member, rows, built.model, trainer.program(built, rows))

    for _, alike in groupby((prepared(*fold) for fold in folds), key=lambda fold: fold.program):
        for first in alike:
            most_folds, most_rates = _room_for(first, len(rates))
            stacked = sorted([first, *islice(alike, most_folds - 1)], key=lambda fold: fold.rows.sizes)  # noqa: B031
            parts = (rates[start : start + most_rates] for start in range(0, len(rates), most_rates))
            endings = [_train(trainer, stacked, watcher, part) for part in parts]
            for fold, *own in zip(stacked, *endings, strict=True):
                yield fold.member, list(chain(*own))


def _room_for(fold: _Fold, rates: int) -> tuple[int, int]:
    """How many folds, and how many rates of each, one stack can hold."""
    memory = loop.stack_memory() // (2 * STACKS_AT_ONCE)
    table, member = sum(array.nbytes for array in fold.rows.arrays), fold.program.member_bytes()
    rates = int(np.clip((memory - table) // member, 1, rates))
    return max(1, memory // (table + rates * member)), rates


def _train(
    trainer: Trainer, folds: Sequence[_Fold], watcher: Callable[[Member], Watcher], rates: Sequence[Rate]
) -> list[list[Ending]]:
    """Endings by fold and rate."""
    program, first = folds[0].program, folds[0].member
    stack = loop.Stack(program, [fold.model for fold in folds], [fold.rows for fold in folds], rates)
    names = [*program.names, *(f"val_{name}" for name in program.names)]
    running = {
        (row, column): Recorder(fold.member.name, trainer.monitor, fold.member.budget, watcher(fold.member))
        for row, fold in enumerate(folds)
        for column in range(len(rates))
    }
    endings: dict[tuple[int, int], Ending] = {place: recorder.trained for place, recorder in running.items()}
    for index in range(first.epochs):
        results = stack.epoch([fold.rows.order(fold.member.seed, index) for fold in folds])
        values = results.reshape(len(folds), len(rates), -1).tolist()
        weights = stack.weights() if first.budget else []
        for (row, column), recorder in list(running.items()):
            recorder.note_weights([weight[row, column].copy() for weight in weights])
            try:
                recorder.note_epoch(dict(zip(names, values[row][column], strict=True)))
            except TrainingError as error:
                endings[row, column] = error
                del running[row, column]
        if not running or any(recorder.trained.halted for recorder in running.values()):
            break
    return [[endings[row, column] for column in range(len(rates))] for row in range(len(folds))]
