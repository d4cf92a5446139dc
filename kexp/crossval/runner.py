"""The order of a run: train the folds, score them, make the final model, and test it once."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from kexp.crossval.baselines import Pending
from kexp.crossval.fingerprint import identity
from kexp.crossval.folds import Crew
from kexp.crossval.outcomes import Outcome, examine, network_of
from kexp.crossval.record import Findings
from kexp.crossval.study import Study
from kexp.crossval.timing import crew_until
from kexp.crossval.unfinished import FoldStore
from kexp.errors import listed
from kexp.predictor import Network, Predictor
from kexp.report.progress import Display
from kexp.results import curves
from kexp.run import Run
from kexp.training.builder import Built
from kexp.training.callbacks import Script
from kexp.training.recorder import Trained
from kexp.training.saving import why_unloadable


def announce(study: Study, built: Built, display: Display) -> None:
    """Say what was decided about the table and the model, before any time is spent on them."""
    for note in (*study.dataset.notes, *study.split.notes):
        display.note(note)
    if study.recipe.build is not None and (problem := why_unloadable(built.model)):
        display.warn(problem)


def cross_validate(crew: Crew, pending: Sequence[Pending], begun: float, folder: Path | None = None) -> Run:
    """`folder`, if given, keeps each fold as it finishes and supplies those that are already there."""
    if limit := crew.study.settings.time_limit:
        crew = crew_until(crew, begun + limit, FoldStore.planned_epochs(folder) if folder else None)
    study, folds, display = crew.study, crew.study.split.folds, crew.display
    store = FoldStore.open(folder, identity(study)) if folder else None
    training = time.monotonic()
    with display.training(len(folds), study.epochs, study.monitor.name):
        trained = crew.train_folds(store)
        training = time.monotonic() - training
        monitored, mode = [each.history[study.monitor.name] for each in trained], study.monitor.mode
        best_epoch = curves.best_epoch(curves.stack(monitored).mean(axis=0), mode)
        scored = curves.scoring_epochs(monitored, [fold.repeat for fold in folds], mode)
        examinations = (partial(examine, crew, *each) for each in zip(folds, trained, scored, strict=True))
        [refitted], outcomes, baselines = crew.run(
            [partial(_refit, crew, trained, best_epoch)],
            examinations,
            (partial(wait, crew.deadline) for wait in pending),
        )
    if study.settings.baselines and not all(baselines):
        display.warn("The time limit left no time for the linear and boosted-tree baselines.")
        baselines = [{} for _ in folds]
    _warn_of_stalls(study, outcomes, display)

    findings = Findings(study, outcomes, baselines)
    networks = [refitted] if refitted else [outcome.network for outcome in outcomes]
    file_columns = [column["name"] for column in study.dataset.roles]
    predictor = Predictor(networks, study.target, findings.threshold, study.dataset.columns, file_columns)
    test = study.split.test
    test_values = predictor.values(study.dataset.features.take(test, axis=0)) if len(test) else None
    facts = {
        "best_epoch": best_epoch,
        "final": "refit" if refitted else "ensemble",
        "notes": display.notes,
        "warnings": display.warnings,
        "seconds": {"total": time.monotonic() - begun, "training": training},
    }
    return Run.of(findings.record(networks[0].model, test_values, facts), lambda: predictor)


def _refit(crew: Crew, folds: Sequence[Trained], epochs: int) -> Network | None:
    """A model trained on all training rows, unless the fold models are to predict together."""
    study, settings = crew.study, crew.study.settings
    final = settings.final or ("ensemble" if study.recipe.build is None else "refit")
    # Under --time the early folds have seen only stale rows.
    if final == "ensemble" and settings.time is None:
        return None
    validation = [name for name in folds[0].history if name.startswith("val_")]
    script = Script(
        rates=np.median(curves.stack(fold.rates for fold in folds), axis=0).tolist() if folds[0].rates else [],
        validation={n: curves.stack(f.history[n] for f in folds).mean(axis=0).tolist() for n in validation},
    )
    member = replace(study.member(study.whole), stop_at=epochs, script=script)
    return network_of(study, study.whole, crew.train(member, study.whole).final)


def _warn_of_stalls(study: Study, outcomes: Sequence[Outcome], display: Display) -> None:
    for cause in dict.fromkeys(outcome.stalled for outcome in outcomes if outcome.stalled):
        names = [study.member(outcome.fold).name for outcome in outcomes if outcome.stalled == cause]
        stays = "They stay" if len(names) > 1 else "It stays"
        display.warn(
            f"{listed(names).capitalize()} did not beat the constant baseline. Likely cause: {cause}. "
            f"{stays} in every average."
        )
