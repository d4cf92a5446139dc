"""The search itself: each worker in turn takes the oracle's next proposal, runs it and reports back."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from kexp.crossval.fingerprint import identity
from kexp.crossval.study import Study
from kexp.data.writing import write_table
from kexp.errors import TrainingError
from kexp.report.progress import Display
from kexp.results.curves import as_cost
from kexp.results.sweep_record import SWEEP, TRIALS, history_file
from kexp.settings import Search
from kexp.training.hyperparameters import Values
from kexp.tuning.journal import Journal
from kexp.tuning.oracle import Oracle
from kexp.tuning.pruning import Leaders
from kexp.tuning.trial import Proposal, Result, declare, run_trial
from kexp.tuning.workers import Worker, WorkerDied, packed

USUAL_TRIALS = 40
# The search ends after this many failures with no success, or repeats in a row of earlier trials.
MOST_FAILURES, MOST_REPEATS = 8, 500


class Searcher:
    """Runs one study's trials into a folder, from wherever its journal left off."""

    def __init__(self, study: Study, search: Search, folder: Path, display: Display, begun: float) -> None:
        self._study, self._folder, self._display = study, folder, display
        self._prunes = search.prune and search.search != "hyperband"
        self._limit = study.settings.time_limit or np.inf
        self_ending = search.search in ("grid", "hyperband") or self._limit < np.inf
        self._most = search.trials or (np.inf if self_ending else USUAL_TRIALS)
        self.journal = Journal(folder, identity(study) | {"search": search.search})
        self._zero = begun - self.journal.clock
        endless = bool(search.trials or study.settings.time_limit)
        self.oracle = Oracle(search.search, study.settings.seed, study.epochs, study.space, endless)
        self._replay()
        self._waiting = deque(p for trial, p in self.journal.trials.items() if trial not in self.journal.results)
        self._turn, self._running, self._stopped = threading.Condition(), 0, False

    @property
    def clock(self) -> float:
        """Seconds spent on this sweep, over all its sittings."""
        return time.monotonic() - self._zero

    @property
    def table(self) -> pd.DataFrame:
        return self.journal.table(self._score)

    def _score(self, result: Result) -> float:
        sign = 1 if self._study.monitor.mode == "min" else -1
        return np.nan if result.cost is None else sign * result.cost

    def run(self, workers: Sequence[Worker]) -> None:
        if self._out_of_time() or not self._wants_more():
            return
        study = packed(self._study)
        with self._display.bar(1.0), ThreadPoolExecutor(len(workers)) as threads:
            busy = {threads.submit(self._work, worker, study) for worker in workers}
            try:
                while busy and not self._out_of_time():
                    self._show_progress()
                    ended, busy = wait(busy, timeout=0.1, return_when=FIRST_EXCEPTION)
                    for thread in ended:
                        thread.result()
            finally:
                self._stopped = True
                while busy:
                    for worker in workers:
                        worker.interrupt()
                    busy = wait(busy, timeout=0.1).not_done
        self.journal.paused(self._limit if self._out_of_time() else self.clock)

    def _work(self, worker: Worker, study: bytes) -> None:
        while not self._stopped and self._wants_more():
            try:
                worker.hold(study)
            except WorkerDied as death:
                raise TrainingError(f"the sweep cannot start: {death}. Try fewer --jobs.") from None
            with self._turn:
                proposal = self._next(worker)
                if proposal is None:
                    return
                leaders = self._leaders()
                self._running += 1
            result, history = self._attempt(worker, proposal, leaders)
            with self._turn:
                self._running -= 1
                self._turn.notify_all()
                if not self._stopped:
                    self._end(proposal, result, history)

    def _attempt(
        self, worker: Worker, proposal: Proposal, leaders: Leaders | None
    ) -> tuple[Result, pd.DataFrame | None]:
        if proposal.failed:
            return Result("failed", reason=proposal.failed), None
        try:
            return worker.call(run_trial, proposal, leaders, trains=True)
        except WorkerDied as death:
            return Result("failed", reason=str(death)), None

    def _wants_more(self) -> bool:
        return bool(self._waiting) or len(self.journal.trials) < self._most

    def _out_of_time(self) -> bool:
        """Time is kept back for the winner's own run, and the search goes on until it has a winner."""
        with self._turn:
            winner = self.journal.winner()
        return winner is not None and self.clock + self.journal.results[winner].seconds > self._limit

    def _next(self, worker: Worker) -> Proposal | None:
        """A trial that was in flight when the sweep was killed, or else a new one."""
        repeats = 0
        while not self._stopped and self._wants_more() and repeats < MOST_REPEATS:
            if self._waiting:
                return self._waiting.popleft()
            number = self.journal.proposals + 1
            if (values := self.oracle.ask(number, explore=repeats > 0)) is None:
                if not (self.oracle.adapts and self._running):
                    break
                self._turn.wait(0.1)
            elif (proposal := self._propose(worker, number, values)).trial is not None:
                return proposal
            else:
                repeats += 1
        return None

    def _propose(self, worker: Worker, number: int, values: Values) -> Proposal:
        """The builder is called in the worker, since it may crash; but in turn, so that timing changes nothing."""
        proposal = Proposal(number, values, values.get("tuner/epochs", self._study.epochs))
        try:
            proposal = worker.call(declare, proposal)
        except WorkerDied as death:
            if self._stopped:
                raise
            proposal = replace(proposal, failed=str(death))
        earlier = (p.used for p in self.journal.trials.values() if not p.failed)
        if "tuner/epochs" in values or proposal.used not in earlier:
            proposal = replace(proposal, trial=len(self.journal.trials) + 1)
        self.journal.proposed(proposal)
        self._inform(proposal)
        return proposal

    def _end(self, proposal: Proposal, result: Result, history: pd.DataFrame | None) -> None:
        trial = proposal.trial or 0
        (self._folder / SWEEP).unlink(missing_ok=True)  # it describes the sweep as it last finished
        if history is not None:
            history_file(self._folder, trial).parent.mkdir(exist_ok=True)
            write_table(history, history_file(self._folder, trial))
        self.journal.ended(trial, replace(result, finished=self.clock))
        self.oracle.tell(proposal.number, result.cost)
        write_table(self.table, self._folder / TRIALS)
        self._display.trial(trial, result.status, self._score(result), proposal.used, result.reason)
        if self.journal.winner() is None and len(self.journal.results) >= MOST_FAILURES:
            self._stopped = True

    def _replay(self) -> None:
        for event in self.journal.events:
            if isinstance(event, Proposal):
                self.oracle.ask(event.number, given=event.values)
                self._inform(event)
            else:
                self.oracle.tell(self.journal.trials[event[0]].number, event[1].cost)

    def _inform(self, proposal: Proposal) -> None:
        self.oracle.declared(proposal.number, proposal.space)
        if proposal.trial is None:
            self.oracle.tell(proposal.number, None)

    def _leaders(self) -> Leaders | None:
        done = [as_cost(result.costs, "min") for result in self.journal.results.values() if result.status == "done"]
        return Leaders.among(done, self._study.epochs) if self._prunes else None

    def _show_progress(self) -> None:
        with self._turn:
            ended, winner = len(self.journal.results), self.journal.winner()
        text = f"{ended} trials"
        if winner is not None:
            score = self._score(self.journal.results[winner])
            text += f"  best {self._study.monitor.name} {score:.4g} (trial {winner})"
        self._display.show(max(ended / self._most, self.clock / self._limit), text)
