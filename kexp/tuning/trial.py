"""Trials, as a worker runs them."""

import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from kexp.crossval.study import Study
from kexp.errors import InputError, TrainingError, described
from kexp.io.writing import as_csv
from kexp.results import curves
from kexp.results.curves import Floats
from kexp.training.hyperparameters import Values, space_of
from kexp.training.recorder import History
from kexp.training.stacks import Kin, Rate, kinship, train_stacked
from kexp.tuning.pruning import Leaders, cost_of
from kexp.workers.threads import check_interrupt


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


@dataclass(frozen=True)
class Ended:
    """`history` is that of every fold that ran, as a CSV file: the driver has enough to do."""

    proposal: Proposal
    result: Result
    history: bytes | None = None


# Trials whose models are the same but for these learning rates.
Family = list[tuple[Proposal, Rate]]


def declare(study: Study, proposal: Proposal, stacks: bool) -> tuple[Proposal, Kin | None]:
    """Call the builder, to learn which hyperparameters it uses for these values, and what they may stack with."""
    fixed, builder = study.settings.hyperparameters, study.trainer.builder
    try:
        built = builder.build({**proposal.values, **fixed}, seed=0, weights=False)
    except InputError as error:
        return replace(proposal, failed=str(error)), None
    declared = replace(proposal, used={**fixed, **built.hyperparameters}, space=space_of(built.hp, fixed))
    return declared, kinship(builder, built) if stacks else None


def stacks_trials(study: Study) -> bool:
    """Asked of each worker, since it depends on that worker's machine."""
    return study.trainer.stacks


def run_family(study: Study, family: Family, leaders: Leaders | None) -> list[Ended]:
    begun, first = time.monotonic(), family[0][0]
    histories: list[list[History]] = [[] for _ in family]
    try:
        tried, _ = replace(study, epochs=first.epochs).trying(first.used, study.monitor)
        if tried.trainer.stacks:
            results = _train_stacked(tried, [rate for _, rate in family], histories)
        elif len(family) == 1:
            results = [_train_folds(tried, Path(f"trial_{first.trial}"), leaders, histories[0])]
        else:
            return [ended for each in family for ended in run_family(study, [each], leaders)]
    except CancelledError:
        raise
    except (Exception, SystemExit) as error:
        results = [_failure(error)] * len(family)
    seconds = time.monotonic() - begun
    tables = [as_csv(curves.history_table(study.split.folds, each)) if each else None for each in histories]
    return [
        Ended(proposal, replace(result, seconds=seconds), table)
        for (proposal, _), result, table in zip(family, results, tables, strict=True)
    ]


def _train_stacked(study: Study, rates: Sequence[Rate], histories: list[list[History]]) -> list[Result]:
    """No trial is pruned: the stack would run no faster without it."""
    folds = ((study.member(fold), study.encode(fold)) for fold in study.split.folds)
    stacked = train_stacked(study.trainer, folds, lambda member: partial(_cannot_win, study, None), rates)
    by_name = {member.name: endings for member, endings in stacked}
    by_rate = zip(*(by_name[study.member(fold).name] for fold in study.split.folds), strict=True)
    results = []
    for endings, own in zip(by_rate, histories, strict=True):
        errors = [ending for ending in endings if isinstance(ending, TrainingError)]
        own += [] if errors else [ending.history for ending in endings]
        results.append(_failure(errors[0]) if errors else _judged(study, own))
    return results


def _train_folds(study: Study, folder: Path, leaders: Leaders | None, histories: list[History]) -> Result:
    for fold in study.split.folds:
        member, watch = study.member(fold), partial(_cannot_win, study, None if histories else leaders)
        trained = study.trainer.train(replace(member, folder=folder / member.folder), study.encode(fold), watch)
        histories.append(trained.history)
        if leaders is None:
            continue
        costs = curves.stack(_costs(study, history) for history in histories)
        estimate = leaders.within_first_fold(costs[0]) if trained.halted else leaders.after_folds(costs)
        if estimate is not None and np.isfinite(cost_of(costs)):
            reason = f"behind the leader at epoch {trained.epochs} of {member.name}"
            return Result("pruned", estimate, curves.best_epoch(costs.mean(axis=0), "min"), reason=reason)
    return _judged(study, histories)


def _judged(study: Study, histories: Sequence[History]) -> Result:
    costs = curves.stack(_costs(study, history) for history in histories)
    if not np.isfinite(cost_of(costs)):
        return Result("failed", reason=f"{study.monitor.name} is undefined at every epoch")
    return Result("done", cost_of(costs), curves.best_epoch(costs.mean(axis=0), "min"), costs.tolist())


def _failure(error: BaseException) -> Result:
    reason = str(error) if isinstance(error, InputError | TrainingError) else described(error)
    return Result("failed", reason=reason.splitlines()[0])


def _cannot_win(study: Study, leaders: Leaders | None, history: History) -> bool:
    check_interrupt()
    if leaders is None or len(history["loss"]) not in leaders.checkpoints():
        return False
    return leaders.within_first_fold(_costs(study, history)) is not None


def _costs(study: Study, history: History) -> Floats:
    return curves.as_cost(study.monitor.ranking(history), study.monitor.mode)
