"""Finds the examples that are equal, or nearly so. A hold-out must keep each group on one side."""

import numpy as np
from numpy.typing import NDArray

from nncore.text.array_types import Integers, Keys
from nncore.text.features import Terms
from nncore.text.hashing import hash_factors
from nncore_jit.host import kernel

HASHED_AT_ONCE = 1 << 16
SKETCH_SIZE, MIN_SIMILARITY = 32, 0.5
MIN_FAMILY_SHARE, MAX_FAMILY_SIZE = 0.7, 50
"""Data counts as augmented if this share of its distinct texts is in families of two up to this many."""
MIN_LINKED_SHARE = 0.1
"""The search stops early if the first band of hashes links a smaller share of the texts than this."""


def row_fingerprints(rows: NDArray[np.floating]) -> Keys:
    """A number for each row of a matrix. Only rows that are equal in float32 are likely to share one."""
    factors, parts = hash_factors(rows.shape[1]), np.array_split(rows, 1 + rows.size // HASHED_AT_ONCE)
    with np.errstate(over="ignore"):  # Adding 0 turns −0 into 0.
        words = (np.add(part, 0, dtype=np.float32).view(np.uint32) for part in parts)
        return np.concatenate([part @ factors for part in words])


def sketches(terms: Terms) -> NDArray[np.uint16]:
    """(texts, SKETCH_SIZE) MinHashes. Two rows agree about as often as their texts' Jaccard similarity."""
    minima = np.full((len(terms.offsets) - 1, SKETCH_SIZE), 2**32 - 1, np.uint32)
    _min_hashes(terms.keys, terms.offsets, hash_factors(SKETCH_SIZE).astype(np.uint32), minima)
    return minima.astype(np.uint16)


def families(fingerprints: Keys, rows: NDArray[np.uint16]) -> Keys | None:
    """(texts,) fingerprints that near-duplicates share too, or None unless the data looks augmented.

    `rows` are the texts' `sketches`. In other data, near-duplicates come from templates that new texts follow
    as well, so they belong on both sides of a hold-out.
    """
    distinct, firsts, places = np.unique(fingerprints, return_index=True, return_inverse=True)
    rows, links = rows[firsts], []
    for band in rows.view(np.uint64).T:  # Locality-sensitive hashing, in bands of four hashes.
        order = np.argsort(band, kind="stable")
        pairs = np.stack([order[:-1], order[1:]])[:, np.diff(band[order]) == 0]
        links.append(pairs[:, (rows[pairs[0]] == rows[pairs[1]]).mean(1) >= MIN_SIMILARITY])
        if links[0].shape[1] < MIN_LINKED_SHARE * len(rows):
            return None
    roots = _components(np.hstack(links), len(rows))
    sizes = np.bincount(roots)[roots]
    is_augmented = ((sizes > 1) & (sizes <= MAX_FAMILY_SIZE)).mean() >= MIN_FAMILY_SHARE
    return distinct[roots[places]] if is_augmented else None


def _components(links: Integers, count: int) -> Integers:
    """For each node, the lowest one that these (2, links) pairs connect it with."""
    roots = np.arange(count)
    while ((ends := roots[links])[0] != ends[1]).any():
        np.minimum.at(roots, ends.max(0), ends.min(0))
        while (roots != (further := roots[roots])).any():
            roots = further
    return roots


@kernel
def _min_hashes(
    keys: Keys, offsets: Integers, factors: NDArray[np.uint32], minima: NDArray[np.uint32]
) -> None:
    for text in range(len(minima)):
        row = minima[text]
        for i in range(offsets[text], offsets[text + 1]):
            key = np.uint32(keys[i])
            for j in range(len(factors)):
                row[j] = min(row[j], np.uint32(key * factors[j]))
