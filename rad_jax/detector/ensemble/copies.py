"""Find the rows that are copies or near-copies of each other, so that they can share a fold.

A model that has seen a row's copy has seen the row, and its held-out score would flatter it.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

NEARNESS = {32: 0.2, 128: 0.05}
"""A near-copy is within one of these shares of the distance to a row's 32nd or 128th neighbour."""
SLAB_ROWS = 4096
"""Neighbours are sought within slabs of this many rows, so that time stays linear in the rows."""
BY_CHANCE = 0.01
"""A row that a table would repeat this often by chance is a common pattern, and no copy."""
LARGEST_FAMILY = 0.1
"""So is one with more than this share of the table as its copies."""


def families(
    x: np.ndarray, is_checked: np.ndarray, owners: np.ndarray, given: np.ndarray | None
) -> np.ndarray:
    """A number for each row, which is equal for rows that must share a fold.

    Args:
        x: The encoded rows.
        is_checked: Near-copies are sought among these rows, and exact ones among all.
        owners: The column that each feature comes from.
        given: A number for each row's group by the user's grouping, or -1; or None.
    """
    weights = np.random.default_rng(0).standard_normal((x.shape[1],))
    position = _projected(x, weights)
    _, first, same, count = np.unique(position, True, True, True)
    is_pattern = np.zeros(len(first), bool)
    if (repeated := np.flatnonzero(count > 1)).size:
        is_pattern[repeated] = _expected_copies(x, first[repeated], owners, weights) > BY_CHANCE
    copied = np.flatnonzero(~is_pattern[same])
    links = [(copied, first[same[copied]])]

    distinct = first[np.unique(same[is_checked & ~is_pattern[same]])]  # In order of position.
    for slab in np.array_split(distinct, len(distinct) // SLAB_ROWS + 1):
        row, neighbour = _near_copies(x[slab])
        links.append((slab[row], slab[neighbour]))
    links += [
        (distinct[one], distinct[other])
        for one, other in _but_for_one_column(x[distinct], owners, weights)
    ]
    family = _joined(len(x), links)
    is_huge = np.bincount(family)[family] > max(LARGEST_FAMILY * len(x), min(NEARNESS))
    rows = np.arange(len(x))
    firsts = np.where(is_huge, rows, _first_of_each(family)), of_groups(given, len(x))
    return _joined(len(x), [(rows, first) for first in firsts])


def of_groups(given: np.ndarray | None, count: int) -> np.ndarray:
    """The first row of each row's group. A row with no group, or -1, is alone."""
    rows = np.arange(count)
    return rows if given is None else np.where(given < 0, rows, _first_of_each(given))


def _projected(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One number a row, the same for equal rows: a matrix product may round each row otherwise."""
    return np.concatenate([(x[at : at + 4096] * weights).sum(1) for at in range(0, len(x), 4096)])


def _expected_copies(
    x: np.ndarray, rows: np.ndarray, owners: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """How many copies of these rows the table would have, if its columns were independent."""
    expected = np.full(len(rows), float(len(x)))
    for column in np.unique(owners):
        values = pd.factorize(_projected(x[:, owners == column], weights[owners == column]))[0]
        expected *= np.bincount(values)[values[rows]] / len(x)
        if expected.max() < BY_CHANCE:
            break
    return expected


def _but_for_one_column(
    x: np.ndarray, owners: np.ndarray, weights: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs of rows that agree in all columns but one, as a claim that was sent twice does."""
    features = np.split(
        np.argsort(owners, kind="stable"), np.cumsum(np.unique(owners, return_counts=True)[1])[:-1]
    )
    if len(x) < 2 or len(features) < 3:
        return
    codes = np.stack([pd.factorize(_projected(x[:, some], weights[some]))[0] for some in features])
    log_shares = np.log(
        np.stack([np.bincount(values)[values] for values in codes]) / len(x), dtype=np.float32
    )
    # Sums of random 64-bit numbers wrap exactly, so one column's part can be taken out again.
    rng = np.random.default_rng(0)
    parts = np.stack([rng.integers(2**63, size=values.max() + 1)[values] for values in codes])
    hashes, log_expected = parts.sum(0), np.log(len(x)) + log_shares.sum(0)
    for part, log_share in zip(parts, log_shares, strict=True):
        rows = np.flatnonzero(log_expected - log_share < np.log(BY_CHANCE))
        if len(rows := rows[pd.Index((hashes - part)[rows]).duplicated(keep=False)]):
            yield rows, rows[_first_of_each((hashes - part)[rows])]


def _near_copies(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows that are far nearer each other than their other neighbours are."""
    from sklearn.neighbors import NearestNeighbors

    if len(x) < 8:
        return np.zeros(0, int), np.zeros(0, int)
    search = NearestNeighbors(n_neighbors=min(max(NEARNESS), len(x) // 4), algorithm="brute")
    distance, neighbour = search.fit(x).kneighbors()
    reach = np.max([share * distance[:, :k][:, -1] for k, share in NEARNESS.items()], 0)
    # A cluster of anomalies is far from all else, but its rows are no nearer than others are.
    reach = np.minimum(reach, np.median(reach))
    reach = np.minimum(reach[:, None], reach[neighbour])
    row, place = np.nonzero(distance < reach)
    return row, neighbour[row, place]


def _first_of_each(numbers: np.ndarray) -> np.ndarray:
    _, first, place = np.unique(numbers, return_index=True, return_inverse=True)
    return first[place]


def _joined(count: int, links: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    one, other = map(np.concatenate, zip(*links, strict=True))
    graph = sparse.coo_array((np.ones(len(one), bool), (one, other)), (count, count))
    return connected_components(graph, directed=False)[1]
