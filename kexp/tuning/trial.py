"""One trial, as a worker runs it."""

import time
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from kexp.crossval.study import Study
from kexp.errors import InputError, TrainingError, described
from kexp.results import curves
from kexp.results.curves import Floats
from kexp.training.hyperparameters import Values, space_of
from kexp.training.recorder import History
from kexp.tuning.pruning import Leaders, cost_of


@dataclass(frozen=True)
class Proposal:
    """`values` are the oracle's. `used` and `space` are what the builder made of them, unless it `failed`.

    `number` counts the oracle's proposals, and is 0 for one that is kexp's own.
    """

    number: int
    values: Values
    epochs: int
    # None for a proposal that only repeats an earlier trial, and is skipped.
    trial: int | None = None
    used: Values = field(default_factory=dict)
    space: list[dict[str, Any]] = field(default_factory=list)
    failed: str | None = None


@dataclass(frozen=True)
class Result:
    """`cost` is the score turned so that lower is better; a pruned trial's is an estimate."""

    status: Literal["done", "pruned", "failed"]
    cost: float | None = None
    best_epoch: int | None = None
    costs: list[list[float]] = field(default_factory=list)
    reason: str | None = None
    seconds: float = 0.0
    finished: float = 0.0


def declare(study: Study, proposal: Proposal) -> Proposal:
    """Call the builder, to learn which hyperparameters it uses for these values."""
    fixed = study.settings.hyperparameters
    try:
        built = study.trainer.builder.build({**proposal.values, **fixed}, seed=0, weights=False)
    except InputError as error:
        return replace(proposal, failed=str(error))
    return replace(proposal, used={**fixed, **built.hyperparameters}, space=space_of(built.hp, fixed))


def run_trial(study: Study, proposal: Proposal, leaders: Leaders | None) -> tuple[Result, pd.DataFrame | None]:
    """The result, and the history of every fold that ran."""
    begun, histories = time.monotonic(), list[History]()
    try:
        study, _ = replace(study, epochs=proposal.epochs).trying(proposal.used, study.monitor)
        result = _train_folds(study, Path(f"trial_{proposal.trial}"), leaders, histories)
    except (Exception, SystemExit) as error:
        reason = str(error) if isinstance(error, InputError | TrainingError) else described(error)
        result = Result("failed", reason=reason.splitlines()[0])
    table = curves.history_table(study.split.folds, histories) if histories else None
    return replace(result, seconds=time.monotonic() - begun), table


def _train_folds(study: Study, folder: Path, leaders: Leaders | None, histories: list[History]) -> Result:
    estimate = None
    for fold in study.split.folds:
        member, watch = study.member(fold), partial(_cannot_win, study, None if histories else leaders)
        trained = study.trainer.train(replace(member, folder=folder / member.folder), study.encode(fold)[0], watch)
        histories.append(trained.history)
        costs = curves.stack(_costs(study, history) for history in histories)
        if leaders:
            cut_short = len(histories) == 1 and _cannot_win(study, leaders, trained.history)
            estimate = leaders.within_first_fold(costs[0]) if cut_short else leaders.after_folds(costs)
        if estimate is not None:
            break
    best_epoch = curves.best_epoch(costs.mean(axis=0), "min")
    if not np.isfinite(cost_of(costs)):
        return Result("failed", reason=f"{study.monitor.name} is undefined at every epoch")
    if estimate is not None:
        reason = f"behind the leader at epoch {trained.epochs} of {member.name}"
        return Result("pruned", estimate, best_epoch, reason=reason)
    return Result("done", cost_of(costs), best_epoch, costs.tolist())


def _cannot_win(study: Study, leaders: Leaders | None, history: History) -> bool:
    if leaders is None or len(history["loss"]) not in leaders.checkpoints():
        return False
    return leaders.within_first_fold(_costs(study, history)) is not None


def _costs(study: Study, history: History) -> Floats:
    return curves.as_cost(study.monitor.ranking(history), study.monitor.mode)
