"""Chooses the pairs of words that get a vector of their own.

A vector for every pair, or for every hash of one, would learn the pairs that occur once by heart.
"""

import numpy as np
from numpy.typing import NDArray

from nncore.lm import tuning
from nncore.text.vocabulary import DOCUMENT_END, END, START


def common_pairs(tokens: NDArray[np.integer], most: int, is_document: bool) -> NDArray[np.float32]:
    """(pairs, 2) the words that most often end a window, commonest first. A long text is sampled."""
    stride = -(-len(tokens) // tuning.PAIR_COUNTING_TOKENS)
    first, second = (np.array(some[::stride], np.int64) for some in (tokens[:-1], tokens[1:]))
    first[second == (DOCUMENT_END if is_document else END)] = START  # The window stops there.
    keys, counts = np.unique(np.abs(first) << 32 | np.abs(second), return_counts=True)
    common = np.flatnonzero(counts >= tuning.FEWEST_PAIR_COUNT)
    chosen = keys[common[np.argsort(-counts[common], kind="stable")[:most]]]
    return np.stack(np.divmod(chosen, 1 << 32), 1).astype(np.float32)
