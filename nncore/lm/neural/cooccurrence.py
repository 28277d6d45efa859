"""Starts the embeddings from the counts of neighbouring words, which saves about half an epoch.

For each distance d on each side, a word's row of the matrix A holds log(1 + r / shift) / √d for each
neighbour. r is the pair's discounted count over the count that chance would give, so this is a smooth form
of shifted positive pointwise mutual information. Subspace iteration finds A's leading singular vectors.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.autograd import Tensor
from nncore.lm import tuning
from nncore.optim.muon import orthogonalised
from nncore.text.array_types import Integers
from nncore.text.corpus import Corpus
from nncore_spec import Array, Backend, Bags

EPSILON = 1e-12
SAMPLED_RUNS = 64
"""A long text is sampled in this many evenly spaced runs."""


class Block(NamedTuple):
    """The (words, words) part of A for one place, such as the word before: its rows, and its columns."""

    rows: Bags
    columns: Bags


def start_from_counts(table: Tensor, corpus: Corpus) -> None:
    """Replace a random (words, width) table. Words with like neighbours get like rows."""
    ops, stride = table.backend, -(-len(corpus.tokens) // tuning.COOCCURRENCE_TOKENS)
    sample = np.concatenate(np.array_split(corpus.tokens, SAMPLED_RUNS * stride)[::stride])
    np.abs(sample, out=sample)  # The end of a document counts as that of a sentence.
    counts = np.bincount(sample, minlength=len(table)).astype(np.float64) + 0.5
    blocks = list(_blocks(ops, sample, counts))
    vectors = _leading_vectors(ops, blocks, table.array, _column(ops, np.sqrt(counts)))
    trust = counts / (counts + tuning.HALF_TRUSTED_COUNT)
    wanted = _column(ops, tuning.COUNTED_DEVIATION * np.sqrt(table.shape[1] * trust))
    lengths = ops.sqrt(ops.add(ops.sum(ops.multiply(vectors, vectors), 1, keepdims=True), EPSILON))
    counted = Tensor.wrap(ops, ops.multiply(vectors, ops.divide(wanted, lengths)))
    table.assign(counted + table.detach() * tuning.RANDOM_SHARE)


def _leading_vectors(ops: Backend, blocks: list[Block], x: Array, importance: Array) -> Array:
    """Centred, whitened vectors from a random x. `importance` (words, 1) is each word's say in the basis."""
    ones = ops.full(importance.shape, 1)
    squares = (ops.embedding_bag(ones, ids, ops.multiply(w, w), offsets) for (ids, w, offsets), _ in blocks)
    lengths = ops.sqrt(reduce(ops.add, squares, EPSILON))

    def times_gram(x: Array) -> Array:
        """AAᵀx, with A's rows scaled to length 1."""
        x = ops.divide(x, lengths)
        parts = (ops.embedding_bag(ops.embedding_bag(x, *columns), *rows) for rows, columns in blocks)
        return ops.divide(reduce(ops.add, parts), lengths)

    def whitened(x: Array) -> Array:
        """Muon's orthogonalisation is made for a narrower spectrum than this, so it is applied twice."""
        return orthogonalised(ops, orthogonalised(ops, x, 1, "float32"), 1, "float32")

    for _ in range(tuning.COOCCURRENCE_ITERATIONS - 1):
        x = whitened(ops.multiply(times_gram(x), importance))
    x = times_gram(x)
    return whitened(ops.subtract(x, ops.divide(ops.sum(x, 0), x.shape[0])))


def _blocks(ops: Backend, tokens: Integers, counts: NDArray[np.float64]) -> Iterator[Block]:
    """A's blocks. `counts` has each word's smoothed count in the tokens."""
    shares = counts**tuning.NEIGHBOUR_POWER
    of_word = (1 / counts).astype(np.float32)
    of_neighbour = (shares.sum() / shares / tuning.PMI_SHIFT).astype(np.float32)

    def bags(owners: Integers, members: Integers, distance: int) -> tuple[Bags, Bags]:
        """Each owner's members: weighted as its neighbours, and as the words whose neighbour it is."""
        pairs, together = np.unique(owners << 32 | members, return_counts=True)
        owners, members = pairs >> 32, pairs & 0xFFFFFFFF
        discounted = together.astype(np.float32) - tuning.PAIR_DISCOUNT
        offsets = ops.from_numpy(np.searchsorted(owners, np.arange(len(counts) + 1)))
        ids = ops.from_numpy(members, copy=False)
        as_row, as_column = (
            Bags(ids, ops.from_numpy(np.log1p(discounted * a[owners] * b[members]) * distance**-0.5), offsets)
            for a, b in ((of_word, of_neighbour), (of_neighbour, of_word))
        )
        return as_row, as_column

    for distance in range(1, tuning.COOCCURRENCE_DISTANCE + 1):
        earlier, later = tokens[:-distance], tokens[distance:]
        following, preceding = bags(earlier, later, distance), bags(later, earlier, distance)
        yield Block(following[0], preceding[1])
        yield Block(preceding[0], following[1])


def _column(ops: Backend, values: NDArray[np.floating]) -> Array:
    return ops.from_numpy(values.astype(np.float32)[:, None])
