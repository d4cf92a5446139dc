"""Dealing rows into parts of given shares, with even classes, and never parting the rows of one unit."""

import numpy as np

# The largest units are placed one by one. The rest are too small to unbalance a part, and are dealt in bulk.
PLACED_SINGLY = 1000


def deal(units: np.ndarray, classes: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The part, from 0, that each row falls in. `units` and `classes` are integer codes."""
    _, units, sizes = np.unique(units, return_inverse=True, return_counts=True)
    classes = _rarest_first(classes)
    parts = np.full(len(sizes), -1)
    # Noise in the order lets repeats differ even where no two units have the same size.
    by_size = np.argsort(-sizes * rng.uniform(0.5, 1.5, len(sizes)))
    large = by_size[sizes[by_size] > 1][:PLACED_SINGLY]
    contents = _contents(large, units, classes)
    parts[large] = _place_singly(contents, np.bincount(classes), shares, rng)

    filled = np.zeros((len(shares), classes.max() + 1))
    np.add.at(filled, parts[large], contents)
    rarest = np.full(len(sizes), classes.max())
    np.minimum.at(rarest, units, classes)
    # Single rows go last, and make up exactly what each part still lacks.
    batches = np.where(parts < 0, rarest + (sizes == 1) * filled.shape[1], -1)
    for rows in _rows_by(batches[units]):
        members, member_of = np.unique(units[rows], return_inverse=True)
        rarity = rarest[members[0]]
        weights = np.bincount(member_of, weights=classes[rows] == rarity)
        quotas = _quotas(int(weights.sum()), filled[:, rarity], filled.sum(axis=1), shares, rng)
        order = rng.permutation(len(members))
        parts[members[order]] = np.searchsorted(quotas.cumsum(), weights[order].cumsum() - weights[order] / 2)
        np.add.at(filled, (parts[units[rows]], classes[rows]), 1)
    return np.asarray(parts[units])


def _rarest_first(classes: np.ndarray) -> np.ndarray:
    _, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    return np.asarray(counts.argsort(kind="stable").argsort()[codes])


def _contents(chosen: np.ndarray, units: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Rows of each class in each chosen unit."""
    slot = np.full(units.max() + 1, len(chosen))
    slot[chosen] = np.arange(len(chosen))
    counts = np.zeros((len(chosen) + 1, classes.max() + 1))
    np.add.at(counts, (slot[units], classes), 1)
    return counts[:-1]


def _place_singly(contents: np.ndarray, totals: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each unit goes where it adds least to the chi-square distance from even classes and even sizes."""
    contents = np.column_stack([contents, contents.sum(axis=1)])
    totals = np.append(totals, totals.sum())
    filled = np.zeros((len(shares), len(totals)))
    parts = np.empty(len(contents), dtype=int)
    tie_breaks = rng.uniform(1, 1 + 1e-9, (len(contents), len(shares))) / shares
    for position, unit in enumerate(contents):
        parts[position] = np.argmin((2 * filled + unit) @ (unit / totals) * tie_breaks[position])
        filled[parts[position]] += unit
    return parts


def _rows_by(batches: np.ndarray) -> list[np.ndarray]:
    """The rows of each batch from 0 up, in order of batch."""
    order = np.argsort(batches, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(batches[order], prepend=-1)))[1:]


def _quotas(
    count: int, of_class: np.ndarray, in_all: np.ndarray, shares: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """How many of `count` more rows of a class each part takes. Odd rows go to the smallest parts."""
    lacking = np.maximum(shares * (of_class.sum() + count) - of_class, 0)
    quotas: np.ndarray = np.floor(lacking * count / lacking.sum() + 1e-9)
    short = shares * (in_all.sum() + count) - in_all - quotas + rng.uniform(0, 1e-6, len(shares))
    quotas[np.argsort(-short)[: count - int(quotas.sum())]] += 1
    return quotas
