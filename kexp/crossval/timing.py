"""Fitting a run into its time limit."""

import math
import time
from dataclasses import replace

import numpy as np

from kexp.crossval.folds import Crew
from kexp.crossval.study import Study
from kexp.training.recorder import History


def crew_until(crew: Crew, deadline: float, planned_epochs: int | None) -> Crew:
    """The crew with as many epochs as it can afford, or as an earlier attempt at the run has `planned`."""
    study, epochs = crew.study, planned_epochs
    turns = math.ceil((len(study.split.folds) + 1) / crew.at_once)  # counting the refit
    if crew.stacks:  # one stack and the refit, unless class weights part the folds
        turns = 1 + (len(study.split.folds) if study.settings.class_weight else 1)
    if epochs is None or epochs > study.epochs:
        epochs = _affordable_epochs(study, deadline, turns) if study.epochs > 3 else study.epochs
    if epochs < study.epochs:
        crew.display.note(f"The time limit allows {epochs} of {study.epochs} epochs.")
    seconds = (deadline - time.monotonic()) / turns
    return replace(crew, study=replace(study, epochs=epochs), deadline=deadline, fold_seconds=seconds)


def _affordable_epochs(study: Study, deadline: float, turns: int) -> int:
    """Judged from the time of a short trial, for `turns` models that train one after another."""
    fold, trainer = study.split.folds[0], study.trainer
    rows = study.encode(fold)
    part = min(1.0, 200 * trainer.batch_size / len(rows.train))
    train, validation = (side[: max(1, int(len(side) * part))] for side in (rows.train, rows.validation))
    ticks: list[float] = []

    def tick(history: History) -> bool:
        ticks.append(time.monotonic())
        return len(ticks) == 3

    replace(trainer, callbacks=()).train(study.member(fold), replace(rows, train=train, validation=validation), tick)
    epoch = (ticks[-1] - ticks[0]) / 2 / part
    # Threads slow each other, and scoring and plots need their share.
    affordable = 0.6 * (deadline - time.monotonic()) / (turns * max(epoch, 1e-6))
    return int(np.clip(affordable, 1, study.epochs))
