"""Telling rows that were copied from rows that are equal by chance.

Equal rows are no leak when chance makes them: new data will repeat the old just as often. Chance also makes
near misses, rows that differ in one column, and copying does not. So each distinct row gets the number of
twins that chance would give it, and repeats count as copies only when there are far more than that.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from kexp.data.dataset import Dataset

# Wider inputs, such as images, are compared in this many blocks of neighbouring columns.
MOST_BLOCKS = 64
# A row that fills this much of a table is a common case, whatever its values: no fold could hold it.
COMMON_SHARE = 0.1


def find_duplicates(dataset: Dataset) -> np.ndarray | None:
    """A code for each row, shared by its copies alone; None when nothing was copied.

    Rows are compared on features and target, so copies may differ in an id or any column that is left out.
    """
    fingerprints = functools.reduce(np.add, _block_hashes(dataset))
    codes, distinct = pd.factorize(fingerprints)
    if len(distinct) == len(dataset):
        return None
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    if _far_apart(block[first] for block in _block_hashes(dataset)):
        twins, at_least = np.zeros(len(counts)), 0.0
    else:
        blocks = _one_hots_joined(block[first] for block in _block_hashes(dataset))
        twins, at_least = _chance_twins(blocks, distinct, counts)
    unlikely = (twins < 1) & (counts <= max(COMMON_SHARE * len(dataset), 4))
    copied = unlikely & (counts > 1)
    # A row that occurs at a Poisson rate r, and was seen, was seen again with a probability of about r / 2.
    expected = max(twins[unlikely].sum(), at_least - np.count_nonzero(~unlikely)) / 2
    if copied.sum() <= 2 * expected + 3 * np.sqrt(expected):
        return None
    # The table was copied, so a row that is repeated about as often as the proven copies may be one too.
    copied |= counts <= 2 * np.median(counts[copied])
    return pd.factorize(np.where(copied[codes], first[codes], np.arange(len(codes))))[0]


def _far_apart(blocks: Iterator[np.ndarray]) -> bool:
    """A short cut for large tables: no row is near another if two sets of columns each tell all apart."""
    keys, sets = next(blocks), 0
    if len(keys) < 50_000:
        return False
    for block in itertools.islice(blocks, 24):
        keys = keys + block
        if len(pd.unique(keys)) == len(keys):
            keys, sets = np.zeros_like(keys), sets + 1
        if sets == 2:
            return True
    return False


def _chance_twins(
    blocks: Iterator[np.ndarray], fingerprints: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, float]:
    """How often chance would produce each distinct row, and a floor for the total.

    A row gets the larger of two estimates. One takes the columns as independent. The other holds when they
    are not: where the row's value has a share p of its column, each twin comes with (1 - p) / p rows that
    differ in that column alone. Clustered columns have fewer near misses than that, so the floor comes from
    the one column that predicts most twins.
    """
    total, floor = counts.sum(), 0.0
    independent = np.full(len(counts), float(total))
    near_misses, misses_per_twin = np.zeros(len(counts)), np.full(len(counts), 1e-9)
    for position, block in enumerate(blocks):
        alike = _others_with(block, counts)
        near = _others_with(fingerprints - block, counts)
        # A column that follows from the others, as a target may, cannot be the only difference.
        if near.any():
            odds = total / np.maximum(alike + counts - 1, 0.5) - 1
            near_misses += near
            misses_per_twin += odds
            floor = max(floor, np.minimum(near / odds / counts, 1).sum())
        if near.any() or position > 0:
            independent *= alike / np.maximum(total - counts, 1)
    return np.maximum(independent, near_misses / misses_per_twin), floor


def _one_hots_joined(blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Neighbouring features that are never non-zero together are one category, and change as one."""
    yield next(blocks)
    joined = next(blocks)
    for block in blocks:
        if np.logical_and(joined, block).any():
            yield joined
            joined = block
        else:
            joined = joined + block
    yield joined


def _others_with(keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each distinct row, how many rows that are not equal to it share its key."""
    codes = pd.factorize(keys)[0]
    return np.asarray(np.bincount(codes, weights=counts)[codes] - counts)


def _block_hashes(dataset: Dataset) -> Iterator[np.ndarray]:
    """A hash of each row's target, then of each block of its features. They add up to a fingerprint."""
    yield pd.util.hash_pandas_object(dataset.truth, index=False).to_numpy()
    features = dataset.features
    cells = features if isinstance(features, pd.DataFrame) else features.reshape(len(features), -1)
    width = cells.shape[1]
    salts = np.random.default_rng(0).integers(2**63, size=width, dtype=np.uint64) | np.uint64(1)
    for block in np.array_split(np.arange(width), min(width, MOST_BLOCKS)):
        if isinstance(cells, pd.DataFrame):
            values = np.column_stack([as_numbers(cells.iloc[:, column]) for column in block])
        else:
            values = cells[:, block[0] : block[-1] + 1]
        # Adding 0 turns -0 into 0, whose hash is 0.
        yield pd.util.hash_array((values + 0.0).ravel()).reshape(values.shape) @ salts[block]


def as_numbers(values: pd.Series) -> np.ndarray:
    """Any feature as floats that are equal where its values are, and NaN where it is missing."""
    if values.dtype.kind == "f":
        return values.to_numpy()
    numbers = values.to_numpy("datetime64[us]") if values.dtype.kind == "M" else values.cat.codes.to_numpy()
    return np.where(values.isna(), np.nan, numbers.astype(np.float64))
