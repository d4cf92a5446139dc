"""Training the folds, side by side on threads."""

import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from kexp.crossval.study import Study
from kexp.crossval.unfinished import FoldStore
from kexp.data.splits import Fold
from kexp.report.progress import Display
from kexp.startup import cores
from kexp.training.recorder import History, Trained
from kexp.training.rows import Array, Rows
from kexp.training.trainer import Member

# Memory for all folds' weights at past epochs. An epoch that was not kept is reached by training again.
WEIGHTS_BUDGET = 256 * 2**20


@dataclass(frozen=True)
class Crew:
    """Threads that train members of one study, report their epochs, and all stop when one fails."""

    study: Study
    display: Display
    deadline: float = np.inf
    _begun: float = field(default_factory=time.monotonic)
    _cancelled: threading.Event = field(default_factory=threading.Event)

    def run(self, *groups: Iterable[Callable[[], Any]]) -> list[list[Any]]:
        """The results of each group of jobs. All share the threads, in the order given."""
        with _quick_turns(), ThreadPoolExecutor(self.study.settings.jobs or cores()) as pool:
            futures = [[pool.submit(job) for job in group] for group in groups]
            try:
                for future in wait(chain(*futures), return_when=FIRST_EXCEPTION).done:
                    future.result()
            except BaseException:
                self._cancelled.set()
                pool.shutdown(cancel_futures=True)
                raise
        return [[future.result() for future in group] for group in futures]

    def train(self, member: Member, rows: Rows, seconds: float = np.inf) -> Trained:
        until = time.monotonic() + seconds

        def watch(history: History) -> bool:
            if self._cancelled.is_set():
                raise CancelledError
            self.display.epoch(member.name, history)
            epoch, late = len(history["loss"]), time.monotonic() > until
            if late and epoch < member.epochs:
                self.display.warn(f"The time limit stopped {member.name} after epoch {epoch} of {member.epochs}.")
            return late

        return self.study.trainer.train(member, rows, watch)

    def train_fold(self, fold: Fold, store: FoldStore | None) -> Trained:
        study = self.study
        member = replace(study.member(fold), budget=WEIGHTS_BUDGET // len(study.split.folds))
        trained = store.load(member) if store else None
        if trained:
            self.display.note(f"Kept {member.name} from the interrupted run.")
        else:
            trained = self.train(member, study.encode(fold)[0], self._share())
            if store:
                store.save(member, trained)
        self.display.fold_done(member.name)
        return trained

    def _share(self) -> float:
        """A fold's seconds under a time limit: equal for all, so that the first cannot starve the last."""
        return (self.deadline - self._begun) / _turns(self.study)

    def weights_at(self, epoch: int, fold: Fold, trained: Trained) -> list[Array]:
        if epoch in trained.weights:
            return trained.weights[epoch]
        # The fold's callbacks must not overwrite the files that they wrote the first time.
        with tempfile.TemporaryDirectory() as scratch:
            member = self.study.member(fold)
            again = replace(member, name=f"{member.name} again", stop_at=epoch, folder=Path(scratch))
            return self.train(again, self.study.encode(fold)[0]).last


@contextmanager
def _quick_turns() -> Iterator[None]:
    """Python lets one thread run for 5 ms while another waits, and that is longer than a whole epoch."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def _turns(study: Study) -> float:
    """How many models a thread trains one after another, counting the refit."""
    return float(np.ceil((len(study.split.folds) + 1) / (study.settings.jobs or cores())))


def epochs_within(study: Study, seconds: float) -> int:
    """The epochs that all folds can afford, judged from the time of a short trial."""
    folds, trainer = study.split.folds, study.trainer
    rows, _ = study.encode(folds[0])
    part = min(1.0, 200 * trainer.batch_size / len(rows.train))
    train, validation = (side[: max(1, int(len(side) * part))] for side in (rows.train, rows.validation))
    ticks: list[float] = []

    def tick(history: History) -> bool:
        ticks.append(time.monotonic())
        return len(ticks) == 3

    begun = time.monotonic()
    replace(trainer, callbacks=()).train(
        study.member(folds[0]), replace(rows, train=train, validation=validation), tick
    )
    epoch = (ticks[-1] - ticks[0]) / 2 / part
    # Threads slow each other, and scoring and plots need their share.
    affordable = 0.6 * (seconds - (time.monotonic() - begun)) / (_turns(study) * max(epoch, 1e-6))
    return int(np.clip(affordable, 1, study.epochs))
