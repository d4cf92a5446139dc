"""Counts the cells of new rows that tell a model nothing: new labels, and words among numbers or dates."""

from dataclasses import dataclass, field

import numpy as np

from kexp.errors import InputError, listed
from kexp.io.reading.labels import label_keys
from kexp.io.reading.settling import Written
from kexp.io.table import Column

# Fewer cells than this may all be odd by chance.
MANY = 10


@dataclass
class Unusable:
    """One column's count over all the chunks of a file. `declared` says that --column names its kind."""

    column: Column
    declared: bool
    filled: int = 0
    count: int = 0
    first: str = ""
    examples: set[str] = field(default_factory=set)

    def add(self, written: Written, filled: int, positions: np.ndarray) -> None:
        self.filled += filled
        self.count += len(positions)
        if len(positions) and len(self.examples) < 2:
            self.first = self.first or written.cell(positions[0])
            words = written.cells.iloc[positions].astype("str").drop_duplicates()
            self.examples.update(label_keys(words.str.strip()).unique()[:2])

    def check(self, needed: bool) -> None:
        """One new word throughout may be a new shop, or "undetectable". Several, and nothing else, are a mistake."""
        name, kind = self.column.name, self.column.kind
        excused = self.count < MANY or len(self.examples) < 2 or self.declared
        if self.count < max(self.filled, 1) or (excused and not needed):
            return
        expected = listed(self.column.spelling["labels"]) if kind == "category" else f"{kind}s"
        way_out = "" if needed else f', or pass --column "{name}={kind}" to predict without them'
        raise InputError(
            f"{self.first}, and none of its {self.count:,} values is like the training table's; expected {expected}. "
            f"Correct them{way_out}."
        )

    def note(self) -> str:
        cells = f"{self.count:,} of {self.filled:,} value{'s' * (self.filled > 1)}"
        if self.column.kind == "category":
            return f"Read as an unknown label: {self.first} ({cells})."
        return f"Read as missing: {self.first}, where a {self.column.kind} is expected ({cells})."
