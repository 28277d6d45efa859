"""Finds the examples that are equal, or nearly so. The hold-out must not part them."""

import numpy as np
from numpy.typing import NDArray

from nncore.text.array_types import Integers, Keys
from nncore.text.features import Terms
from nncore.text.hashing import hash_factors as hash_factors
from nncore_jit.host import kernel

HASHED_AT_ONCE = 1 << 16
SKETCH_SIZE, LEAST_SIMILARITY = 32, 0.5
FAMILY_SHARE, LARGEST_FAMILY = 0.7, 50
"""Data counts as augmented if this share of its distinct texts is in families of two up to this many."""
HOPELESS_SHARE = 0.1


def row_fingerprints(rows: NDArray[np.floating]) -> Keys:
    """A number for each row of a matrix. Only rows that are equal in float32 are likely to share one."""
    factors, parts = hash_factors(rows.shape[1]), np.array_split(rows, 1 + rows.size // HASHED_AT_ONCE)
    with np.errstate(over="ignore"):  # Adding 0 turns −0 into 0.
        words = (np.add(part, 0, dtype=np.float32).view(np.uint32) for part in parts)
        return np.concatenate([part @ factors for part in words])


def sketches(terms: Terms) -> NDArray[np.uint16]:
    """A MinHash row for each text. Two agree in about the share of terms that their texts have in common."""
    least = np.full((len(terms.offsets) - 1, SKETCH_SIZE), 2**32 - 1, np.uint32)
    _least_hashes(terms.keys, terms.offsets, hash_factors(SKETCH_SIZE).astype(np.uint32), least)
    return least.astype(np.uint16)


def families(fingerprints: Keys, rows: NDArray[np.uint16]) -> Keys | None:
    """Fingerprints that near-duplicates share too, if the texts of these `sketches` look augmented.

    In other data, texts that follow a template are as common among new texts, and are better left apart.
    """
    distinct, firsts, places = np.unique(fingerprints, return_index=True, return_inverse=True)
    rows, links = rows[firsts], []
    for band in rows.view(np.uint64).T:  # Texts that agree in four neighbouring hashes are worth a look.
        order = np.argsort(band, kind="stable")
        pairs = np.stack([order[:-1], order[1:]])[:, np.diff(band[order]) == 0]
        links.append(pairs[:, (rows[pairs[0]] == rows[pairs[1]]).mean(1) >= LEAST_SIMILARITY])
        if links[0].shape[1] < HOPELESS_SHARE * len(rows):
            return None
    heads = _components(np.hstack(links), len(rows))
    sizes = np.bincount(heads)[heads]
    is_augmented = ((sizes > 1) & (sizes <= LARGEST_FAMILY)).mean() >= FAMILY_SHARE
    return distinct[heads[places]] if is_augmented else None


def _components(links: Integers, count: int) -> Integers:
    """For each node, the lowest one that these (2, links) pairs connect it with."""
    heads = np.arange(count)
    while ((ends := heads[links])[0] != ends[1]).any():
        np.minimum.at(heads, ends.max(0), ends.min(0))
        while (heads != (further := heads[heads])).any():
            heads = further
    return heads


@kernel
def _least_hashes(
    keys: Keys, offsets: Integers, factors: NDArray[np.uint32], least: NDArray[np.uint32]
) -> None:
    for text in range(len(least)):
        row = least[text]
        for i in range(offsets[text], offsets[text + 1]):
            key = np.uint32(keys[i])
            for j in range(len(factors)):
                row[j] = min(row[j], np.uint32(key * factors[j]))
