"""Training the folds: side by side on threads, or stacked on an accelerator."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from kexp.crossval.study import Study
from kexp.crossval.unfinished import FoldStore
from kexp.data.splits import Fold
from kexp.errors import TrainingError
from kexp.report.progress import Display
from kexp.startup import cores, quick_turns
from kexp.training.recorder import History, Trained, Watcher
from kexp.training.rows import Array
from kexp.training.stacks import train_stacked
from kexp.training.trainer import Member

# Memory for all folds' weights at past epochs. An epoch that was not kept is reached by training again.
WEIGHTS_BUDGET = 256 * 2**20

Keeper = Callable[[Member, Trained], None]


@dataclass(frozen=True)
class Crew:
    """Threads that train members of one study, report their epochs, and all stop when one fails.

    Under a time limit each fold gets the same `fold_seconds`, so that the first cannot starve the last.
    """

    study: Study
    display: Display
    deadline: float = np.inf
    fold_seconds: float = np.inf
    _cancelled: threading.Event = field(default_factory=threading.Event)

    @property
    def stacks(self) -> bool:
        return self.study.trainer.stacks

    @property
    def at_once(self) -> int:
        """How many members that are not stacked train at the same time."""
        return self.study.settings.jobs or cores()

    def run(self, *groups: Iterable[Callable[[], Any]], threads: int | None = None) -> list[list[Any]]:
        """The results of each group of jobs. All share the threads, in the order given."""
        with quick_turns(), ThreadPoolExecutor(threads or self.study.settings.jobs or cores()) as pool:
            futures = [[pool.submit(job) for job in group] for group in groups]
            try:
                for future in wait(chain(*futures), return_when=FIRST_EXCEPTION).done:
                    future.result()
            except BaseException:
                self._cancel()
                pool.shutdown(cancel_futures=True)
                raise
        return [[future.result() for future in group] for group in futures]

    def train(self, member: Member, fold: Fold, seconds: float = np.inf) -> Trained:
        return self.study.trainer.train(member, self.study.encode(fold), self._watcher(member, seconds))

    def train_folds(self, store: FoldStore | None) -> list[Trained]:
        """`store` supplies the folds that it has, and receives each of the others as it ends."""
        study, folds = self.study, self.study.split.folds
        members = [replace(study.member(fold), budget=WEIGHTS_BUDGET // len(folds)) for fold in folds]
        done = {member.name: trained for member in members if store and (trained := store.load(member))}
        for name in done:
            self.display.note(f"Kept {name} from the interrupted run.")
            self.display.fold_done(name)

        def keep(member: Member, trained: Trained) -> None:
            if trained.halted and trained.epochs < member.epochs:
                stop = f"after epoch {trained.epochs} of {member.epochs}"
                self.display.warn(f"The time limit stopped {member.name} {stop}.")
            elif store:
                store.save(member, trained)
            done[member.name] = trained
            self.display.fold_done(member.name)

        left = [(member, fold) for member, fold in zip(members, folds, strict=True) if member.name not in done]
        (self._train_together if self.stacks else self._train_apart)(left, keep)
        return [done[member.name] for member in members]

    def weights_at(self, epoch: int, fold: Fold, trained: Trained) -> list[Array]:
        if epoch in trained.weights:
            return trained.weights[epoch]
        member = self.study.member(fold)
        return self.train(replace(member, name=f"{member.name} again", stop_at=epoch, keeps_files=False), fold).last

    def _cancel(self) -> None:
        self._cancelled.set()

    def _train_apart(self, folds: Sequence[tuple[Member, Fold]], keep: Keeper) -> None:
        self.run(self._jobs(folds, keep))

    def _jobs(self, folds: Sequence[tuple[Member, Fold]], keep: Keeper) -> list[Callable[[], None]]:
        def job(member: Member, fold: Fold) -> None:
            keep(member, self.train(member, fold, self.fold_seconds))

        return [partial(job, *each) for each in folds]

    def _train_together(self, folds: Sequence[tuple[Member, Fold]], keep: Keeper) -> None:
        encoded = ((member, self.study.encode(fold)) for member, fold in folds)
        watcher = partial(self._watcher, seconds=self.fold_seconds)
        for member, [ending] in train_stacked(self.study.trainer, encoded, watcher):
            if isinstance(ending, TrainingError):
                raise ending
            keep(member, ending)

    def _watcher(self, member: Member, seconds: float) -> Watcher:
        is_late = late_after(seconds)

        def watch(history: History) -> bool:
            if self._cancelled.is_set():
                raise CancelledError
            self.display.epoch(member.name, history)
            return is_late(history)

        return watch


def late_after(seconds: float) -> Watcher:
    until = time.monotonic() + seconds
    return lambda history: time.monotonic() > until
