"""The search itself: a thread for each worker takes the next trial, has it run, and records how it ended."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from kexp.crossval.fingerprint import identity
from kexp.crossval.study import Study
from kexp.errors import InputError
from kexp.io.atomic import replacing
from kexp.io.folders import SWEEP, TRIALS
from kexp.io.writing import write_table
from kexp.report.progress import Display
from kexp.results.curves import as_cost
from kexp.results.sweep_record import history_file
from kexp.settings import Search
from kexp.startup import quick_turns
from kexp.tuning.agenda import Agenda
from kexp.tuning.journal import Journal
from kexp.tuning.oracle import Oracle
from kexp.tuning.pruning import MOST_LEADERS, Leaders
from kexp.tuning.trial import Ended, Family, Result, run_family, stacks_trials
from kexp.workers.pool import Pool, Worker, WorkerDied, WorkerLost

USUAL_TRIALS = 40
# The search gives up after this many failures with no success. A grid's first trials are much alike.
MOST_FAILURES, MOST_GRID_FAILURES = 8, 50
# Proposals kept waiting: enough for a worker to find an architecture that it has compiled, or to fill a stack.
AHEAD_PER_WORKER, MOST_AHEAD, AHEAD_OF_STACKS = 6, 48, 512
MOST_WORKERS = 10_000
# Seconds between looks at the workers.
TICK = 0.1
# The share of the time that may go to rewriting trials.csv, whose cost grows with the sweep.
TABLE_SHARE = 0.01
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
        self._turn, self._stopped = threading.Lock(), False
        self._tabled, self._table_due = len(self.journal.results), -np.inf
        self._led: tuple[list[int], Leaders | None] = [], None

    @property
    def clock(self) -> float:
        """Seconds spent on this sweep, over all its sittings."""
        return time.monotonic() - self._zero

    @property
    def table(self) -> pd.DataFrame:
        return self.journal.table(self._score)

    def run(self, pool: Pool) -> None:
        if self.journal.clock >= self._limit or not self._agenda.has_more:
            return
        pool.hold(self._study)
        busy: dict[Worker, Future[None]] = {}
        with self._display.bar(1.0), quick_turns(), ThreadPoolExecutor(MOST_WORKERS) as threads:
            try:
                while (busy or self._agenda.has_more) and not self._hopeless() and not self._out_of_time():
                    idle = [worker for worker in pool.workers() if worker not in busy and self._agenda.has_more]
                    busy |= {worker: threads.submit(self._work, pool, worker) for worker in idle}
                    time.sleep(TICK)
                    for worker in [worker for worker, thread in busy.items() if thread.done()]:
                        with suppress(WorkerLost):
                            busy.pop(worker).result()
                    self._show_progress()
                    if time.monotonic() > self._table_due:
                        self._write_table()
            finally:
                self._stopped = True
                while not all(thread.done() for thread in busy.values()):
                    pool.interrupt()
                    wait(busy.values(), timeout=TICK)
                self._write_table()
        self.journal.paused(max(self.clock, self._limit) if self._out_of_time() else self.clock)

    def _work(self, pool: Pool, worker: Worker) -> None:
        worker.ready()
        stacks = worker.call(stacks_trials, trains=False)
        ahead = AHEAD_OF_STACKS if stacks else min(AHEAD_PER_WORKER * len(pool.workers()), MOST_AHEAD)
        while self._agenda.has_more and not self._hopeless():
            worker.ready()
            with self._turn:
                if self._stopped:
                    return
                family = self._agenda.take(worker, pool.nearby(worker), max(ahead, 1), stacks)
                # The first trial is the builder's defaults, against which the gain is measured.
                leaders = None if not family or family[0][0].trial == 1 else self._leaders()
            if not family:
                time.sleep(TICK)
                continue
            try:
                endings = _attempt(worker, family, leaders)
            except WorkerLost:
                with self._turn:
                    self._agenda.put_back(family)
                raise
            # A stack's failures must not make the sweep look hopeless before its successes are known.
            for ended in sorted(endings, key=lambda ended: ended.result.status == "failed"):
                self._end(ended)

    def _end(self, ended: Ended) -> None:
        proposal, result, trial = ended.proposal, ended.result, ended.proposal.trial or 0
        if self._stopped and result.status == "failed":  # perhaps of whatever stopped the sweep
            return
        if ended.history is not None:
            history_file(self._folder, trial).parent.mkdir(exist_ok=True)
            with replacing(history_file(self._folder, trial)) as file:
                file.write(ended.history)
        with self._turn:
            (self._folder / SWEEP).unlink(missing_ok=True)  # it describes the sweep as it last finished
            self._agenda.end(proposal, replace(result, finished=self.clock))
            self._display.trial(trial, result.status, self._score(result), proposal.used, result.reason)

    def _hopeless(self) -> bool:
        """By the first trials, not the first to end: failing is quicker than training."""
        return self.journal.winner is None and all(t + 1 in self.journal.results for t in range(self._patience))

    def _write_table(self) -> None:
        if self._tabled < len(self.journal.results):
            begun = time.thread_time()
            with self._turn:
                table = self.table
            write_table(table, self._folder / TRIALS)
            self._tabled, self._table_due = len(table), time.monotonic() + (time.thread_time() - begun) / TABLE_SHARE

    def _out_of_time(self) -> bool:
        """Time is kept back for the winner's own run, and the search goes on until trial 1 has ended."""
        winner, results = self.journal.winner, self.journal.results
        if winner is None or 1 not in results:
            return False
        return self.clock + results[winner].seconds + FINISHING_SECONDS > self._limit

    def _leaders(self) -> Leaders | None:
        best = self.journal.ranking[: MOST_LEADERS if self._prunes else 0]
        if best != self._led[0]:
            costs = [as_cost(self.journal.results[trial].costs, "min") for trial in best]
            self._led = best, Leaders.among(costs, self._study.epochs)
        return self._led[1]

    def _score(self, result: Result) -> float:
        sign = 1 if self._study.monitor.mode == "min" else -1
        return np.nan if result.cost is None else sign * result.cost

    def _show_progress(self) -> None:
        results, winner, best = self.journal.results, self.journal.winner, ""
        if winner is not None:
            best = f"  best {self._study.monitor.name} {self._score(results[winner]):.4g} (trial {winner})"
        self._display.show(max(len(results) / self._most, self.clock / self._limit), f"{len(results)} trials{best}")


def _attempt(worker: Worker, family: Family, leaders: Leaders | None) -> list[Ended]:
    reason = family[0][0].failed
    if reason is None:
        try:
            return worker.call(run_family, family, leaders)
        except WorkerDied as death:
            reason = str(death)
    return [Ended(proposal, Result("failed", reason=reason)) for proposal, _ in family]
