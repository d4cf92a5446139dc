"""A column read as numbers or dates, in each way of spelling them that its cells allow."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kexp.io.reading.labels import GAP_WORDS, GAPS, Distinct

ANY_WAY = ""
# One odd cell among hundreds that read either way is as likely a typing error as a proof.
DOUBTS_PER_PROOF = 100


@dataclass(frozen=True)
class Parsed:
    """`ways` maps a decimal mark or date order to the values read by it. Several mean an ambiguous column."""

    ways: Mapping[str, NDArray[Any]]
    filled: NDArray[np.bool_]
    fitting: int  # cells that look like a number or date at all
    gaps: frozenset[str] = frozenset()  # the words found for a missing value
    style: Mapping[str, str] = field(default_factory=dict)  # the unit and marks of numbers, the origin of serial dates

    @classmethod
    def of_values(cls, values: NDArray[Any]) -> "Parsed":
        filled = pd.notna(values)
        finite = np.where(np.isinf(values), np.nan, values) if values.dtype.kind == "f" else values.copy()
        return cls({ANY_WAY: finite}, filled, int(filled.sum()))

    @classmethod
    def of_labels(
        cls, column: Distinct, ways: Mapping[str, NDArray[Any]], fits: NDArray[np.bool_], given: str | None
    ) -> "Parsed":
        """From values for each distinct label, keeping the ways that the cells and `given` leave open."""
        best = {way: values[column.codes] for way, values in _best(ways, column.counts, given).items()}
        gaps = frozenset(column.labels[~column.other_than(GAP_WORDS) & (column.counts > 0)])
        return cls(best, column.other_than(GAPS)[column.codes], int(column.counts[fits].sum()), gaps)

    @property
    def proven(self) -> str | None:
        """The one way that fits, where it matters."""
        return next(iter(self.ways)) or None if len(self.ways) == 1 else None

    @property
    def values(self) -> NDArray[Any]:
        return next(iter(self.ways.values()))

    def strays(self, way: str | None = None) -> NDArray[np.intp]:
        """Positions of the cells that hold something else."""
        return np.flatnonzero(self.filled & pd.isna(self.values if way is None else self.ways[way]))

    def first_doubt(self) -> int:
        first, second, *_ = self.ways.values()
        return int(_differ(first, second).argmax())


def _differ(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(pd.notna(first) & pd.notna(second) & (first != second))


def _best(ways: Mapping[str, NDArray[Any]], counts: NDArray[np.intp], given: str | None) -> dict[str, NDArray[Any]]:
    read = {way: counts[pd.notna(values)].sum() for way, values in ways.items()}
    leader = max(read, key=lambda way: (read[way], way == given))
    if all(np.array_equal(values, ways[leader], equal_nan=True) for values in ways.values()):
        return {ANY_WAY: ways[leader]}
    doubts = {way: counts[_differ(values, ways[leader])].sum() for way, values in ways.items()}
    if given and given in ways and (given == leader or doubts[given]):
        return {given: ways[given]}
    rivals = [way for way in ways if doubts[way] > DOUBTS_PER_PROOF * (read[leader] - read[way])]
    return {way: ways[way] for way in (leader, *rivals)}
