"""The order of a sweep: search, make the winner an ordinary run, score the search itself, and report."""

import shutil
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kexp.crossval.baselines import started_baselines
from kexp.crossval.problem import pose
from kexp.crossval.remote import crew_for
from kexp.crossval.runner import cross_validate
from kexp.crossval.study import Study, plan_study
from kexp.data.splits import split_rows
from kexp.errors import InputError, TrainingError
from kexp.io.folders import BEST, FORMAT, SUMMARY, SWEEP, plain, read_json
from kexp.report.progress import Display
from kexp.results import scores
from kexp.run import Run, load
from kexp.settings import Search
from kexp.sweep import Sweep
from kexp.training.stacks import STACKS_AT_ONCE
from kexp.tuning.journal import column_for
from kexp.tuning.search import Searcher
from kexp.workers.cluster import Cluster
from kexp.workers.pool import Pool
from kexp.workers.threads import Threads


def tune(study: Study, search: Search, pool: Pool, folder: Path, display: Display, begun: float) -> Sweep:
    if all(entry["class_name"] == "Fixed" for entry in study.space):
        raise InputError(
            "the builder leaves nothing to search. Give it an argument hp, and ask it for values: "
            'hp.Int("width", 16, 256, default=64).'
        )
    if study.trainer.on_accelerator and not isinstance(pool, Cluster):
        pool.interrupt()
        pool = Threads(min(len(pool.workers()), STACKS_AT_ONCE))
    inner = _inner_studies(study, search.nested) if search.nested else []
    if study.settings.time_limit:
        share = max(1.0, study.settings.time_limit / (1 + len(inner)))
        study, *inner = (each.with_settings(time_limit=share) for each in (study, *inner))
    searcher = Searcher(study, search, folder, display, begun)
    searcher.run(pool)
    winner = _winner(searcher)
    if (epochs := searcher.journal.trials[winner].epochs) < study.epochs:
        display.warn(f"The budget ended before any trial ran in full: the winner was judged on {epochs} epochs.")
    nested = _nested_score(inner, search, pool, folder, display) if inner else _former_nested(folder)
    pool.rest()  # the winner's run needs the memory
    best = _crown(study, searcher, pool, folder, display)
    summary = plain(_summary(study, search, searcher, winner) | {"nested": nested})
    sweep = Sweep(summary, searcher.table, best, folder)
    sweep.finish()
    return sweep


def _winner(searcher: Searcher) -> int:
    winner = searcher.journal.winner
    if winner is None:
        reasons = Counter(result.reason for result in searcher.journal.results.values())
        reason, times = reasons.most_common(1)[0]
        raise TrainingError(f"all {reasons.total()} trials so far failed, {times} of them because {reason}")
    return winner


def _crown(study: Study, searcher: Searcher, pool: Pool, folder: Path, display: Display) -> Run:
    """The winner as a run in best/. It is the only trial that sees the test rows."""
    trial, best, draft = _winner(searcher), folder / BEST, folder / f".{BEST}"
    reigning: dict[str, Any] = read_json(best / SUMMARY) if (best / SUMMARY).exists() else {"trial": "unknown"}
    if reigning["trial"] == trial and reigning["settings"]["baselines"] >= study.settings.baselines:
        return load(best)
    if cluster := pool if isinstance(pool, Cluster) else None:
        cluster.hold(study)
    with started_baselines(study) as baselines:
        study, _ = study.with_settings(time_limit=None).trying(searcher.journal.trials[trial].used, study.monitor)
        run = cross_validate(crew_for(study, display, cluster), baselines, time.monotonic())
    run.summary["trial"] = trial
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    run.write_into(draft)
    if best.exists():
        former = folder / f"former_best_trial_{reigning['trial']}"
        shutil.rmtree(former, ignore_errors=True)  # the same trial, crowned once before
        best.rename(former)
    draft.rename(best)
    return run


def _inner_studies(study: Study, folds: int) -> list[Study]:
    """A study for each outer fold of the training rows, with that fold's validation rows as its test rows."""
    if study.recipe.splitter is not None:
        raise InputError("--nested cannot make outer folds from a splitter. Use folds, with --group or --time.")
    dataset = replace(study.dataset.take(study.split.train), given_test=None)
    outer = replace(study.settings, folds=folds, repeats=1, test_size=0, test_data=None)
    recipe = study.with_settings(baselines=False).recipe
    studies = []
    for fold in split_rows(dataset, study.target, outer).folds:
        rows = np.concatenate([fold.train, fold.validation])
        part = replace(dataset.take(rows), given_test=np.arange(len(fold.train), len(rows)))
        studies.append(plan_study(pose(recipe, part, study.target))[0])
    return studies


def _nested_score(
    studies: Sequence[Study], search: Search, pool: Pool, folder: Path, display: Display
) -> dict[str, Any]:
    """The whole search is repeated inside each outer fold, whose rows it never sees."""
    tested, constant = [], []
    for number, study in enumerate(studies, start=1):
        inside = folder / "nested" / f"fold_{number}_of_{len(studies)}"
        inside.mkdir(parents=True, exist_ok=True)
        searcher = Searcher(study, search, inside, display, time.monotonic())
        searcher.run(pool)
        test = _crown(study, searcher, pool, inside, Display(quiet=True)).summary["test"]
        tested.append({name: np.nan if value is None else value for name, value in test.items()})
        constant.append(scores.constant_scores(study.truth.take(study.split.train), study.truth.take(study.split.test)))
    baseline = {name: spread["mean"] for name, spread in scores.spread(constant).items()}
    return {"folds": len(studies), "cv": scores.spread(tested), "baselines": {"constant": baseline}}


def _former_nested(folder: Path) -> Any:
    """A sweep that has gained no trial since it last finished still has that nested score."""
    return read_json(folder / SWEEP)["nested"] if (folder / SWEEP).exists() else None


def _summary(study: Study, search: Search, searcher: Searcher, winner: int) -> dict[str, Any]:
    journal, columns = searcher.journal, searcher.table.columns
    full = (trial for trial, proposal in journal.trials.items() if proposal.epochs == study.epochs)
    space = {
        column_for(entry.name): {
            "log": getattr(entry, "sampling", "") == "log",
            "words": isinstance(entry.default, str),
        }
        for entry in searcher.oracle.space
    }
    return {
        "format": FORMAT,
        "task": study.recipe.name,
        "search": search.search,
        "monitor": study.monitor.name,
        "mode": study.monitor.mode,
        "epochs": journal.trials[winner].epochs,
        "simulated": study.dataset.simulated,
        "winner": winner,
        "default_trial": next((t for t in full if journal.trials[t].used == study.hyperparameters), None),
        "space": {name: entry for name, entry in space.items() if name in columns},
        "seconds": searcher.clock,
    }
