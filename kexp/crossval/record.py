"""From examined folds to a run's tables and summary."""

import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import keras
import numpy as np
import pandas as pd

from kexp.crossval.fingerprint import folds_digest, settings_used
from kexp.crossval.outcomes import Outcome
from kexp.crossval.study import Study
from kexp.io.folders import FORMAT, plain
from kexp.results import curves, scores
from kexp.results.predictions import labelled, prediction_table
from kexp.results.record import Record
from kexp.training.head import loss_name
from kexp.training.rows import Array, Positions


@dataclass(frozen=True)
class Findings:
    """The folds of a study, with each baseline's values on the same validation rows."""

    study: Study
    outcomes: Sequence[Outcome]
    baselines: Sequence[Mapping[str, Array]]

    @cached_property
    def threshold(self) -> float:
        """The one that is saved for new rows: given, or chosen on all out-of-fold rows."""
        return self._threshold_from(range(len(self.outcomes)), None)

    def _threshold_from(self, folds: Sequence[int], baseline: str | None) -> float:
        aim = self.study.settings.threshold
        if not isinstance(aim, str) or not folds:
            return 0.5 if isinstance(aim, str) else aim
        rows = np.concatenate([self.outcomes[index].fold.validation for index in folds])
        values = np.concatenate([self._values(index, baseline) for index in folds])
        return scores.best_threshold(self.study.truth.take(rows), values, aim)

    def _values(self, index: int, baseline: str | None) -> Array:
        return self.baselines[index][baseline] if baseline else self.outcomes[index].values

    def _fold_threshold(self, index: int, baseline: str | None = None) -> float:
        """Chosen, like the epoch, by the other folds of the repeat."""
        repeat = self.outcomes[index].fold.repeat
        others = [i for i, outcome in enumerate(self.outcomes) if outcome.fold.repeat == repeat and i != index]
        return self._threshold_from(others, baseline)

    def _fold_scores(self, index: int, baseline: str | None = None) -> scores.Scores:
        truth = self.study.truth.take(self.outcomes[index].fold.validation)
        return scores.score(truth, self._values(index, baseline), self._fold_threshold(index, baseline))

    def _fold_entry(self, index: int) -> dict[str, Any]:
        outcome, truth = self.outcomes[index], self.study.truth
        fold, curve = outcome.fold, outcome.trained.history[self.study.monitor.name]
        constant = scores.constant_scores(
            truth.take(fold.train), truth.take(fold.validation), self._threshold_from([], None)
        )
        return {
            "repeat": fold.repeat,
            "fold": fold.number,
            "n_train": len(fold.train),
            "n_val": len(fold.validation),
            "epochs": len(curve),
            "best_epoch": outcome.best_epoch,
            "best": curve[outcome.best_epoch - 1],
            "final": curve[-1],
            "scored_epoch": outcome.scored_epoch,
            "scores": self._fold_scores(index),
            "baselines": {"constant": constant} | {n: self._fold_scores(index, n) for n in self.baselines[index]},
            "stalled": outcome.stalled,
        }

    def _predictions(self, rows: Positions, values: Array, threshold: float) -> pd.DataFrame:
        study = self.study
        truth = study.truth.take(rows)
        parts = [labelled("truth", study.target, truth.y), prediction_table(study.target, values, threshold)]
        table = pd.concat([pd.DataFrame({"row": study.dataset.rows[rows]}), *parts], axis=1)
        return table if truth.weights is None else table.assign(weight=truth.weights)

    def _by_fold(self, tables: Sequence[pd.DataFrame], position: int = 0) -> pd.DataFrame:
        for table, outcome in zip(tables, self.outcomes, strict=True):
            table.insert(position, "fold", outcome.fold.number)
            table.insert(position, "repeat", outcome.fold.repeat)
        return pd.concat(tables, ignore_index=True)

    def record(self, model: keras.Model, test_values: Array | None, facts: Mapping[str, Any]) -> Record:
        """`facts` are the summary entries that only the caller knows."""
        study, outcomes, test = self.study, self.outcomes, self.study.split.test
        oof = [self._predictions(o.fold.validation, o.values, self._fold_threshold(i)) for i, o in enumerate(outcomes)]
        importance = [pd.DataFrame(o.importance.items(), columns=["column", "increase"]) for o in outcomes]
        tested = {} if test_values is None else scores.score(study.truth.take(test), test_values, self.threshold)
        return Record(
            summary=plain(_about(study, model) | self._results() | {"test": tested, **facts}),
            history=curves.history_table(study.split.folds, (outcome.trained.history for outcome in outcomes)),
            oof=self._by_fold(oof, position=1).sort_values(["repeat", "row"], ignore_index=True),
            test=None if test_values is None else self._predictions(test, test_values, self.threshold),
            importance=self._by_fold(importance),
        )

    def _results(self) -> dict[str, Any]:
        folds = [self._fold_entry(index) for index in range(len(self.outcomes))]
        baselines = {name: scores.spread([f["baselines"][name] for f in folds]) for name in folds[0]["baselines"]}
        return {
            "threshold": self.threshold,
            "folds": folds,
            "fold_spread": scores.spread([{n: fold[n] for n in ("best_epoch", "best", "final")} for fold in folds]),
            "cv": scores.spread([fold["scores"] for fold in folds]),
            "baselines": {name: {m: s["mean"] for m, s in spread.items()} for name, spread in baselines.items()},
        }


def _about(study: Study, model: keras.Model) -> dict[str, Any]:
    dataset, split = study.dataset, study.split
    source = {"source": dataset.source, "sha256": dataset.sha256, "simulated": dataset.simulated}
    packages = ("kexp", "keras", keras.backend.backend(), "keras-tuner", "numpy", "pandas", "scikit-learn")
    return {
        "format": FORMAT,
        "task": study.recipe.name,
        "created": datetime.now().astimezone().isoformat(timespec="seconds"),
        "command": study.recipe.command,
        "kind": study.target.kind,
        "target": study.target.to_dict(),
        "monitor": study.monitor.name,
        "mode": study.monitor.mode,
        "metric": study.metric,
        "engine": study.trainer.engine,
        "engine_reason": study.engine_reason,
        "data": source | {"folds_sha256": folds_digest(study)},
        "rows": {"total": dataset.total_rows, "train": len(split.train), "test": len(split.test)},
        "columns": dataset.roles,
        "settings": settings_used(study),
        "hyperparameters": study.hyperparameters,
        "model": _describe(model),
        "versions": {"python": platform.python_version()} | {name: _version(name) for name in packages},
    }


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:  # installed under another name, such as tensorflow-cpu
        return getattr(sys.modules.get(package), "__version__", None)


def _describe(model: keras.Model) -> dict[str, Any]:
    def entry(layer: keras.Layer) -> dict[str, Any]:
        shape = getattr(getattr(layer, "output", None), "shape", None)
        count = layer.count_params() if layer.built else 0
        return {
            "name": layer.name,
            "type": type(layer).__name__,
            "shape": shape and shape[1:],
            "parameters": count,
        }

    return {
        "optimizer": type(model.optimizer).__name__,
        "loss": loss_name(model),
        "parameters": model.count_params(),
        "layers": [entry(layer) for layer in model.layers],
    }
