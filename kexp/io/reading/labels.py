"""Cells as text: the distinct labels of a column, and the words that stand for a missing value."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# Missing in any column.
BLANKS = frozenset(
    {"", "?", "N/A", "n/a", "NaN", "nan", "NAN", "NaT", "<NA>", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
# Missing among numbers and dates, but among labels NA may be Namibia, and None the amount of damage.
GAP_WORDS = frozenset(
    spell(word)
    for word in ("na", "n.a.", "null", "nil", "none", "missing", "unknown", "-", "--", "–", "—", ".", "..")
    for spell in (str.lower, str.upper, str.title)
)
GAPS = BLANKS | GAP_WORDS

# 1.234 and 1,234 are each a thousand in one country and barely more than one in another.
TWO_WAY_NUMBER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_SAMPLED_CELLS = 300


def text_of(cell: object) -> str:
    """A typed cell as text that reads back one way only."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float | np.floating | Decimal):
        text = _number_label(float(cell))
        return text + "0" if re.match(TWO_WAY_NUMBER, text) else text
    return str(cell)


def _number_label(number: float) -> str:
    return repr(number).removesuffix(".0")


def as_text(values: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.StringDtype) or values.dtype.kind in "iub":
        return values.astype("str")
    spell = _number_label if values.dtype.kind == "f" else text_of
    return values.astype(object).map(spell, na_action="ignore").astype("str")


@dataclass(frozen=True)
class Distinct:
    """A column as its distinct trimmed labels, so that each is looked at once however often it occurs."""

    labels: pd.Series
    codes: NDArray[np.int32]

    @classmethod
    def of(cls, values: pd.Series) -> "Distinct":
        # Objects may be unhashable, and True would be merged with 1.
        codes, written = pd.factorize(as_text(values) if values.dtype == object else values)
        text = pd.concat([as_text(pd.Series(written)), pd.Series([""], dtype="str")])  # code -1 is blank
        merged, labels = pd.factorize(text.fillna("").str.strip().str.strip("\0\ufeff\u200b"))
        return cls(pd.Series(labels), merged.astype(np.int32)[codes])

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes, minlength=len(self.labels))

    def other_than(self, missing: Collection[str]) -> NDArray[np.bool_]:
        """Which labels occur and are not among `missing`."""
        return ~self.labels.isin(missing).to_numpy() & (self.counts > 0)

    def sample(self) -> pd.Series:
        """Filled cells from all through the column."""
        filled = self.codes[self.other_than(GAPS)[self.codes]]
        return self.labels.iloc[filled[:: len(filled) // _SAMPLED_CELLS + 1]]

    def categorical(self, names: pd.Series) -> "pd.Categorical[Any]":
        """The column with each label replaced by its entry in `names`, which may merge or blank it."""
        codes, categories = pd.factorize(names, sort=True)
        return pd.Categorical.from_codes(codes[self.codes], categories=categories)


def label_keys(labels: pd.Series) -> pd.Series:
    """What is left of each label without its case, inner padding, way of storing accents and final full stop."""
    keys = labels.str.normalize("NFKC").str.lower().str.replace(r"\s+", " ", regex=True)
    # Only after a letter: "1." may be an ordinal, and "wait..." trails off.
    return keys.str.replace(r"([a-z]|[^\x00-\x7f])\.$", r"\1", regex=True)


def commonest_spellings(column: Distinct, missing: Collection[str], as_written: bool) -> pd.Series:
    """For each label, the commonest of those with the same key, or itself if `as_written`; NaN for missing ones."""
    labels = column.labels.iloc[np.argsort(-column.counts, kind="stable")]
    labels = labels[column.other_than(missing)[labels.index]]
    keys = label_keys(labels)
    if keys.isin(["true", "false"]).all():
        labels = labels.str.title()
    elif as_written or _only_case_tells(labels, keys, gaps=len(labels) < int(np.count_nonzero(column.counts))):
        keys = labels
    groups = pd.factorize(keys)[0]
    commonest = labels.iloc[np.unique(groups, return_index=True)[1][groups]]
    return commonest.set_axis(labels.index).reindex(column.labels.index)


def _only_case_tells(labels: pd.Series, keys: pd.Series, gaps: bool) -> bool:
    """Whether these are short codes that would all become one, like AA, Aa and aa. Among gaps, x and X are a tick."""
    letters = labels.str.len().max()
    return bool(labels.str.isalpha().all() and keys.nunique() == 1 and (letters == 2 or (letters == 1 and not gaps)))


def missing_words(column: Distinct, gaps: Collection[str]) -> list[str]:
    """The words that mean "missing" in a column of labels: those that do so among the table's numbers."""
    words = {word for word in GAP_WORDS.intersection(gaps) if word.lower() not in ("none", "unknown")}
    if "NA" in words and column.sample().str.fullmatch("[A-Z]{2,5}").all():
        words.remove("NA")  # one code among others, like EU and APAC
    return sorted(words)
