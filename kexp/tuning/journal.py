"""A sweep's memory: an append-only file of what was proposed and how it ended, replayed to resume."""

import bisect
import json
import os
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from kexp.crossval.fingerprint import changes
from kexp.errors import InputError, listed
from kexp.io.atomic import replacing, writing
from kexp.io.folders import BEST, FORMAT, JOURNAL, TRIALS, check_format, damaged, plain, reading
from kexp.io.writing import read_written
from kexp.training.hyperparameters import Values
from kexp.tuning.trial import Proposal, Result

OWN_COLUMNS = ("trial", "status", "score", "best_epoch", "epochs", "finished", "seconds", "reason")


class Journal:
    """`events` are proposals and (trial, result) pairs in the order they happened. `clock` is the time spent."""

    def __init__(self, folder: Path, identity: Mapping[str, Any]) -> None:
        self._path = folder / JOURNAL
        self.events: list[Proposal | tuple[int, Result]] = []
        self.trials: dict[int, Proposal] = {}
        self.results: dict[int, Result] = {}
        self.proposals, self.clock = 0, 0.0
        # The trials that are done, best first.
        self.ranking: list[int] = []
        self._used: set[Hashable] = set()
        with reading(self._path):
            earlier, entries = self._read()
            results = [Result(**entry["result"]) for entry in entries if "result" in entry]
            worked = any(result.cost is not None for result in results)
            if len(results) < _trials_listed(folder) or ((folder / BEST).exists() and not worked):
                raise damaged(self._path, f"it ends after {len(results):,} trials, and the sweep had more")
            for entry in entries if worked else ():
                self._remember(entry)
        # A sweep in which nothing ever worked holds nothing to lose, and its builder has probably been mended.
        if not worked:
            self._begin(identity)
        elif changed := changes(earlier, identity):
            raise InputError(
                f"{folder} holds a sweep that differs in {listed(changed)}, so its trials cannot be compared "
                "with new ones. Put that back to resume, or choose another --out."
            )

    @property
    def winner(self) -> int | None:
        return self.ranking[0] if self.ranking else None

    def has_tried(self, used: Values) -> bool:
        return frozenset(used.items()) in self._used

    def proposed(self, proposal: Proposal) -> None:
        """It need not reach the disk before a result does, since the oracle would propose it again."""
        self._record({"proposal": vars(proposal)}, lasting=False)

    def ended(self, trial: int, result: Result) -> None:
        self._record({"trial": trial, "result": vars(result), "clock": result.finished})

    def paused(self, clock: float) -> None:
        self._record({"clock": clock})

    def table(self, score: Callable[[Result], float]) -> pd.DataFrame:
        """The trials that have ended, as trials.csv holds them."""
        trials = sorted(self.results)
        proposals, results = [self.trials[t] for t in trials], [self.results[t] for t in trials]
        outcome = {
            "trial": trials,
            "status": [result.status for result in results],
            "score": [score(result) for result in results],
            "best_epoch": pd.array([result.best_epoch for result in results], dtype="Int64"),
        }
        values = [p.used or {n: v for n, v in p.values.items() if not n.startswith("tuner/")} for p in proposals]
        names = dict.fromkeys(name for each in values for name in each)
        used = {column_for(name): pd.array([each.get(name) for each in values]) for name in names}
        rest = {name: [getattr(result, name) for result in results] for name in ("finished", "seconds", "reason")}
        return pd.DataFrame({**outcome, **used, "epochs": [proposal.epochs for proposal in proposals], **rest})

    def _record(self, entry: Mapping[str, Any], lasting: bool = True) -> None:
        stored = plain(entry)
        self._append(stored, lasting)
        self._remember(stored)

    def _remember(self, entry: Mapping[str, Any]) -> None:
        self.clock = entry.get("clock", self.clock)
        if "proposal" in entry:
            proposal = Proposal(**entry["proposal"])
            self.events.append(proposal)
            self.proposals = proposal.number or self.proposals
            if proposal.trial is not None:
                self.trials[proposal.trial] = proposal
                if not proposal.failed:
                    self._used.add(frozenset(proposal.used.items()))
        elif "result" in entry:
            self.results[entry["trial"]] = Result(**entry["result"])
            self.events.append((entry["trial"], self.results[entry["trial"]]))
            if entry["result"]["status"] == "done":
                bisect.insort(self.ranking, entry["trial"], key=self._rank)

    def _rank(self, trial: int) -> tuple[int, float | None, int]:
        """The trials that ran longest come first, since Hyperband's short ones only audition."""
        return -self.trials[trial].epochs, self.results[trial].cost, trial

    def _begin(self, identity: Mapping[str, Any]) -> None:
        with replacing(self._path) as file:
            self._path.with_name(TRIALS).unlink(missing_ok=True)
            self._end = file.write(_line(plain({"format": FORMAT, "identity": identity})))

    def _append(self, entry: Mapping[str, Any], lasting: bool) -> None:
        """After the last whole line, in place of any that a kill or a full disk cut short."""
        with writing(self._path), self._path.open("r+b") as file:
            file.truncate(file.seek(self._end))
            written = file.write(_line(entry))
            file.flush()
            if lasting:
                os.fsync(file.fileno())
        self._end += written

    def _read(self) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """What the sweep depends on, and the whole lines that follow that."""
        content = self._path.read_bytes() if self._path.exists() else b""
        self._end = content.rfind(b"\n") + 1
        if not self._end:
            return {}, []
        lines = map(json.loads, content[: self._end].splitlines())
        header = next(lines)
        check_format(self._path, header["format"])
        return header["identity"], list(lines)


def _line(entry: Mapping[str, Any]) -> bytes:
    return json.dumps(entry).encode() + b"\n"


def _trials_listed(folder: Path) -> int:
    """A trial reaches trials.csv after the journal, so a whole journal has at least this many."""
    with suppress(OSError, ValueError):
        return len(read_written(folder / TRIALS))
    return 0


def column_for(hyperparameter: str) -> str:
    return f"hp_{hyperparameter}" if hyperparameter in OWN_COLUMNS else hyperparameter
