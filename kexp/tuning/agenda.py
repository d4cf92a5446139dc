"""Which trials a worker runs next."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from kexp.training.hyperparameters import Values
from kexp.training.stacks import Kin
from kexp.tuning.journal import Journal
from kexp.tuning.oracle import Oracle
from kexp.tuning.trial import Family, Proposal, Result, declare
from kexp.workers.pool import Worker, WorkerDied

# The space counts as exhausted after this many proposals in a row that repeat earlier trials.
MOST_REPEATS = 500


class Agenda:
    """The oracle's proposals, journalled and shared out. It carries on from wherever the journal left off."""

    def __init__(self, oracle: Oracle, journal: Journal, most: float, epochs: int) -> None:
        self._oracle, self._journal, self._most, self._epochs = oracle, journal, most, epochs
        self._waiting = [p for trial, p in journal.trials.items() if trial not in journal.results and trial <= most]
        self._compiled_by: defaultdict[Hashable, set[Worker]] = defaultdict(set)
        self._kin: dict[int, Kin | None] = {}
        self._exhausted = self._stacks = False
        for event in journal.events:
            if not isinstance(event, Proposal):
                oracle.tell(journal.trials[event[0]].number, event[1].cost)
            elif event.number:
                oracle.ask(event.number, given=event.values)
                self._inform(event)

    @property
    def has_more(self) -> bool:
        return bool(self._waiting) or (len(self._journal.trials) < self._most and not self._exhausted)

    def take(self, worker: Worker, declarer: Worker, ahead: int, stacks: bool) -> Family:
        """The next trial, if there is one before another ends; for a worker that `stacks`, with all its kin.

        An oracle that ignores scores is asked `ahead`, so that kin can be found, and so that an architecture can
        wait for a worker that has already compiled it.
        """
        self._stacks = stacks
        while len(self._waiting) < (1 if self._oracle.adapts else ahead) and (proposal := self._propose(declarer)):
            self._waiting.append(proposal)
        if not self._waiting:
            return []
        own = (p for p in self._waiting if worker in (self._compiled_by[_architecture(p)] or {worker}))
        first = next(own, self._waiting[0])
        self._compiled_by[_architecture(first)].add(worker)
        family = (self._family(first, declarer) if stacks else []) or [(first, None)]
        trials = {proposal.trial for proposal, _ in family}
        self._waiting = [proposal for proposal in self._waiting if proposal.trial not in trials]
        return family

    def put_back(self, family: Family) -> None:
        self._waiting[:0] = [proposal for proposal, _ in family]

    def _family(self, first: Proposal, declarer: Worker) -> Family:
        for resumed in (proposal for proposal in self._waiting if proposal.number not in self._kin):
            self._declare(declarer, resumed)
        if (own := self._kin[first.number]) is None:
            return []
        each = ((proposal, self._kin[proposal.number]) for proposal in self._waiting if proposal.epochs == first.epochs)
        return [(proposal, kin.rate) for proposal, kin in each if kin and kin.key == own.key]

    def end(self, proposal: Proposal, result: Result) -> None:
        self._journal.ended(proposal.trial or 0, result)
        self._oracle.tell(proposal.number, result.cost)

    def _propose(self, worker: Worker) -> Proposal | None:
        journal = self._journal
        if self._exhausted or len(journal.trials) >= self._most:
            return None
        if len(journal.trials) + 1 == self._most and self._lacks_a_finalist():
            return self._finalist()
        for repeats in range(MOST_REPEATS):
            values = self._oracle.ask(journal.proposals + 1, explore=repeats > 0)
            if values is None:
                if self._lacks_a_finalist():
                    return self._finalist()
                self._exhausted = not self._oracle.adapts or len(journal.results) == len(journal.trials)
                return None
            proposal = self._numbered(worker, values)
            journal.proposed(proposal)
            self._inform(proposal)
            if proposal.trial is not None:
                return proposal
        self._exhausted = True
        return None

    def _lacks_a_finalist(self) -> bool:
        """Whether Hyperband has short trials that worked, or still may, and none of full length."""
        journal = self._journal
        hopeful = journal.winner is not None or len(journal.results) < len(journal.trials)
        return hopeful and all(proposal.epochs < self._epochs for proposal in journal.trials.values())

    def _finalist(self) -> Proposal | None:
        """The best short trial again in full, once all have ended."""
        journal = self._journal
        if journal.winner is None or len(journal.results) < len(journal.trials):
            return None
        best = journal.trials[journal.winner]
        journal.proposed(finalist := replace(best, number=0, epochs=self._epochs, trial=len(journal.trials) + 1))
        return finalist

    def _numbered(self, worker: Worker, values: Values) -> Proposal:
        """The values as a proposal, which gets a trial's number unless it repeats one."""
        journal = self._journal
        epochs = values.get("tuner/epochs", self._epochs)
        proposal = self._declare(worker, Proposal(journal.proposals + 1, values, epochs))
        repeats = "tuner/epochs" not in values and journal.has_tried(proposal.used)
        return proposal if repeats else replace(proposal, trial=len(journal.trials) + 1)

    def _declare(self, worker: Worker, proposal: Proposal) -> Proposal:
        """The builder is called in the worker, since it may crash; but in turn, so that timing changes nothing."""
        try:
            proposal, kin = worker.call(declare, proposal, self._stacks, trains=False)
        except WorkerDied as death:
            proposal, kin = replace(proposal, failed=str(death)), None
        self._kin[proposal.number] = kin
        return proposal

    def _inform(self, proposal: Proposal) -> None:
        self._oracle.declared(proposal.number, proposal.space)
        if proposal.trial is None:
            self._oracle.tell(proposal.number, None)


def _architecture(proposal: Proposal) -> Hashable:
    """A guess, which affects only speed: rates are floats, and what shapes a model is not."""
    return tuple((name, value) for name, value in proposal.used.items() if not isinstance(value, float))
