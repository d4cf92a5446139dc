"""Which rows must stay on one side of a split: those of a group, and copies."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kexp.data.dataset import Dataset
from kexp.data.duplicates import COMMON_SHARE, find_duplicates
from kexp.errors import InputError


@dataclass(frozen=True)
class Ties:
    """Rows with the same code in `units` are dealt together. `copies` may reach across units."""

    units: np.ndarray
    copies: np.ndarray | None
    unit_name: str
    relative: str
    notes: tuple[str, ...]

    def apart(self, train: np.ndarray, scored: np.ndarray) -> np.ndarray:
        """The training rows that are not copies of scored ones."""
        if self.copies is None:
            return train
        kept: np.ndarray = train[~np.isin(self.copies[train], self.copies[scored])]
        if not len(kept):
            raise InputError(
                "every training row is a copy of a row to be scored; expected different rows. "
                "Check --test-data and --group."
            )
        return kept

    def unseen(self, later: np.ndarray, past: np.ndarray) -> np.ndarray:
        """The later rows that are tied to no past row: a row cannot be moved in time to join its group."""
        kept: np.ndarray = later[~np.isin(self.units[later], self.units[past])]
        if not len(kept):
            raise InputError(
                f"with --time, every row of a later period has {self.relative} among the earlier rows, so "
                "none is left to score. To forecast for known groups leave --group out, or use fewer --folds."
            )
        return kept


def find_ties(dataset: Dataset) -> Ties:
    groups, copies = dataset.groups, find_duplicates(dataset)
    notes = []
    if copies is not None:
        extra = len(copies) - copies.max() - 1
        notes.append(f"{extra:,} of {len(copies):,} rows are copies of others; no split parts a row from its copies.")
    if groups is None:
        units = np.arange(len(dataset)) if copies is None else copies
        return Ties(units, copies, "rows" if copies is None else "different rows", "a copy", tuple(notes))
    if dataset.times is not None:
        notes.append("With --time and --group, a later row is scored only if its group is new.")
    if copies is None:
        return Ties(groups, None, "groups", "its group", tuple(notes))
    units = _joined(groups, copies)
    if np.bincount(units).max() > max(COMMON_SHARE * len(units), np.bincount(groups).max()):
        units = groups
        notes.append("Copies link too many groups to keep together, so a scored row's copies are not trained on.")
    return Ties(units, copies, "groups", "its group or a copy", tuple(notes))


def _joined(groups: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Groups that hold copies of each other's rows become one."""
    offset = groups.max() + 1
    nodes = offset + copies.max() + 1
    links = coo_array((np.ones(len(groups)), (groups, copies + offset)), shape=(nodes, nodes))
    return np.asarray(connected_components(links, directed=False)[1][groups])
