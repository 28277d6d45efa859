"""fastText's net: the mean of a text's rows, and an output layer that depends on the loss."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from nncore.classify.fasttext.file_format import FastTextFile
from nncore.classify.scoring import Scored
from nncore.text.array_types import Integers
from nncore_spec import Array, Backend

SMOOTHING = 1e-5
"""fastText adds this to a probability before it takes the logarithm, and its results keep it."""
TREE_FLOATS, FEWEST_TREE_ROWS = 1 << 17, 64
"""A tree takes several passes over its nodes, so texts go through it in groups that stay in the cache."""


class FastTextNet:
    def __init__(self, ops: Backend, file: FastTextFile) -> None:
        self.ops, self._loss, self._labels = ops, file.arguments.loss, len(file.output)
        self.table, weight = ops.from_numpy(file.input, copy=False), file.output
        if self._loss == "hs" and self._labels == 1:  # Its tree has no turns.
            self._loss = "softmax"
        if self._loss == "hs":
            parents, signs = huffman_tree(file.dictionary.counts(file.dictionary.labels).tolist())
            # σ(row·h) is the probability of a turn to the right, and σ(−row·h) that of one to the left.
            weight = weight[np.maximum(parents - self._labels, 0)] * signs[:, None].astype(np.float32)
            self._parents = ops.from_numpy(np.where(parents < len(parents), parents, 0))
        self.weight = ops.from_numpy(weight.T)
        """(dim, logits)"""
        self.widest_layer: int = max(weight.shape)

    def score(self, hidden: Array) -> Scored:
        ops, rows, step = self.ops, hidden.shape[0], max(TREE_FLOATS // self.widest_layer, FEWEST_TREE_ROWS)
        if self._loss != "hs" or rows <= step:
            return self.score_logits(ops.matmul(hidden, self.weight))
        parts = [self.score(ops.slice(hidden, 0, top, min(top + step, rows))) for top in range(0, rows, step)]
        return parts[0]._replace(scores=ops.concatenate([part.scores for part in parts], 0))

    def score_logits(self, logits: Array) -> Scored:
        ops = self.ops
        if self._loss == "softmax":
            return Scored(ops.softmax(logits), lambda columns: ops.add(columns, SMOOTHING))
        if self._loss == "hs":
            turns = ops.add(ops.activate(logits, "sigmoid"), SMOOTHING)
            leaves = ops.slice(ops.path_products(turns, self._parents), 1, 0, self._labels)
            return Scored(leaves, lambda columns: columns)
        return Scored(logits, lambda columns: ops.add(ops.activate(columns, "sigmoid"), SMOOTHING))


def huffman_tree(counts: Sequence[int]) -> tuple[Integers, Integers]:
    """For each node but the root, its parent, and −1 if it is the left child or 1 if it is the right.

    The leaves come first, by falling count, and then the inner nodes as they are made. The lighter child goes
    left, and an inner node counts as lighter than a leaf of equal weight.

    >>> [part.tolist() for part in huffman_tree([5, 3, 2])]
    [[4, 3, 3, 4], [1, 1, -1, -1]]
    """
    leaves, inner, weights = list(range(len(counts))), deque[int](), list(counts)
    parents, signs = np.zeros((2, 2 * len(counts) - 2), np.int64)
    for parent in range(len(counts), 2 * len(counts) - 1):
        weights.append(0)
        for sign in -1, 1:
            takes_leaf = leaves and (not inner or weights[leaves[-1]] < weights[inner[0]])
            child = leaves.pop() if takes_leaf else inner.popleft()
            parents[child], signs[child] = parent, sign
            weights[parent] += weights[child]
        inner.append(parent)
    return parents, signs
