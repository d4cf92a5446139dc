"""The search itself: a thread for each worker takes the next trial, has it run, and records how it ended."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from kexp.crossval.fingerprint import identity
from kexp.crossval.study import Study
from kexp.data.writing import write_table
from kexp.errors import InputError
from kexp.report.progress import Display
from kexp.results.curves import as_cost
from kexp.results.folder import SWEEP, TRIALS
from kexp.results.sweep_record import history_file
from kexp.settings import Search
from kexp.tuning.agenda import Agenda
from kexp.tuning.journal import Journal
from kexp.tuning.oracle import Oracle
from kexp.tuning.pruning import Leaders
from kexp.tuning.trial import Proposal, Result, run_trial
from kexp.tuning.workers import Worker, WorkerDied, packed

USUAL_TRIALS = 40
# The search gives up after this many failures with no success. A grid's first trials are much alike.
MOST_FAILURES, MOST_GRID_FAILURES = 8, 50
PROPOSALS_AHEAD_PER_WORKER = 6
# About what the winner's baselines, plots and files take, beyond its training.
FINISHING_SECONDS = 5


class Searcher:
    """Runs one study's trials into a folder."""

    def __init__(self, study: Study, search: Search, folder: Path, display: Display, begun: float) -> None:
        self._study, self._folder, self._display = study, folder, display
        self._prunes = search.prune and search.search != "hyperband"
        self._patience = MOST_GRID_FAILURES if search.search == "grid" else MOST_FAILURES
        limit = study.settings.time_limit
        self._limit = limit or np.inf
        self._most = search.trials or (np.inf if limit or search.search in ("grid", "hyperband") else USUAL_TRIALS)
        self.journal = Journal(folder, identity(study) | {"search": search.search})
        if not search.prune and any(result.status == "pruned" for result in self.journal.results.values()):
            raise InputError(f"{folder} holds pruned trials. Leave out --no-prune to resume, or choose another --out.")
        self.oracle = Oracle(
            search.search, study.settings.seed, study.epochs, study.space, bool(search.trials or limit)
        )
        self._agenda = Agenda(self.oracle, self.journal, self._most, study.epochs)
        self._zero = begun - self.journal.clock
        self._turn, self._stopped = threading.Condition(), False

    @property
    def clock(self) -> float:
        """Seconds spent on this sweep, over all its sittings."""
        return time.monotonic() - self._zero

    @property
    def table(self) -> pd.DataFrame:
        return self.journal.table(self._score)

    def run(self, workers: Sequence[Worker]) -> None:
        if self.journal.clock >= self._limit or not self._agenda.has_more:
            return
        study = packed(self._study)
        with self._display.bar(1.0), ThreadPoolExecutor(len(workers)) as threads:
            busy = {threads.submit(self._work, worker, study, len(workers)) for worker in workers}
            try:
                while busy and not self._stopped and not self._out_of_time():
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
        self.journal.paused(max(self.clock, self._limit) if self._out_of_time() else self.clock)

    def _work(self, worker: Worker, study: bytes, workers: int) -> None:
        while not self._stopped and self._agenda.has_more:
            worker.hold(study)
            with self._turn:
                proposal = self._agenda.take(worker, PROPOSALS_AHEAD_PER_WORKER * workers)
                if proposal is None:
                    self._turn.wait(0.1)
                    continue
                # The first trial is the builder's defaults, against which the gain is measured.
                leaders = None if proposal.trial == 1 else self._leaders()
            result, history = _attempt(worker, proposal, leaders)
            with self._turn:
                if not self._stopped:
                    self._end(proposal, result, history)

    def _end(self, proposal: Proposal, result: Result, history: pd.DataFrame | None) -> None:
        trial = proposal.trial or 0
        (self._folder / SWEEP).unlink(missing_ok=True)  # it describes the sweep as it last finished
        if history is not None:
            history_file(self._folder, trial).parent.mkdir(exist_ok=True)
            write_table(history, history_file(self._folder, trial))
        self._agenda.end(proposal, replace(result, finished=self.clock))
        write_table(self.table, self._folder / TRIALS)
        self._display.trial(trial, result.status, self._score(result), proposal.used, result.reason)
        if self.journal.winner is None and len(self.journal.results) >= self._patience:
            self._stopped = True

    def _out_of_time(self) -> bool:
        """Time is kept back for the winner's own run, and the search goes on until trial 1 has ended."""
        winner, results = self.journal.winner, self.journal.results
        if winner is None or 1 not in results:
            return False
        return self.clock + results[winner].seconds + FINISHING_SECONDS > self._limit

    def _leaders(self) -> Leaders | None:
        done = [as_cost(result.costs, "min") for result in self.journal.results.values() if result.status == "done"]
        return Leaders.among(done, self._study.epochs) if self._prunes else None

    def _score(self, result: Result) -> float:
        sign = 1 if self._study.monitor.mode == "min" else -1
        return np.nan if result.cost is None else sign * result.cost

    def _show_progress(self) -> None:
        results, winner, best = self.journal.results, self.journal.winner, ""
        if winner is not None:
            best = f"  best {self._study.monitor.name} {self._score(results[winner]):.4g} (trial {winner})"
        self._display.show(max(len(results) / self._most, self.clock / self._limit), f"{len(results)} trials{best}")


def _attempt(worker: Worker, proposal: Proposal, leaders: Leaders | None) -> tuple[Result, pd.DataFrame | None]:
    if proposal.failed:
        return Result("failed", reason=proposal.failed), None
    try:
        return worker.call(run_trial, proposal, leaders, trains=True)
    except WorkerDied as death:
        return Result("failed", reason=str(death)), None
