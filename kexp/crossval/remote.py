"""Training a run's folds on a Dask cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kexp.crossval.folds import Crew, Keeper, late_after
from kexp.crossval.study import Study
from kexp.data.splits import Fold
from kexp.report.progress import Display
from kexp.training.recorder import Trained
from kexp.training.trainer import Member
from kexp.workers.cluster import Cluster


def crew_for(study: Study, display: Display, cluster: Cluster | None) -> Crew:
    """A `cluster` must already hold this study, or the sweep's that it was tried from."""
    return Crew(study, display) if cluster is None else RemoteCrew(study, display, cluster=cluster)


@dataclass(frozen=True)
class RemoteCrew(Crew):
    """Each member goes to a worker by itself, while a thread here waits for it."""

    cluster: Cluster = field(kw_only=True)

    @property
    def stacks(self) -> bool:
        return False

    @property
    def at_once(self) -> int:
        return max(len(self.cluster.workers()), 1)

    def train(self, member: Member, fold: Fold, seconds: float = np.inf) -> Trained:
        decided = {name: getattr(self.study.trainer, name) for name in ("head", "engine", "large")}
        return self.cluster.call(_train, decided, member, fold, seconds)

    def _train_apart(self, folds: Sequence[tuple[Member, Fold]], keep: Keeper) -> None:
        """A thread for each fold, since they only wait, and workers may join."""
        self.run(self._jobs(folds, keep), threads=len(folds))

    def _cancel(self) -> None:
        super()._cancel()
        self.cluster.interrupt()


def _train(study: Study, decided: dict[str, Any], member: Member, fold: Fold, seconds: float) -> Trained:
    """The worker may hold a sweep's study, so what was `decided` for this member's model comes with it."""
    study = replace(study, trainer=replace(study.trainer, **decided))
    return study.trainer.train(member, study.encode(fold), late_after(seconds))
