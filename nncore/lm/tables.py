"""Scores a one-layer, self-normalised net with no matrix product: a few row sums, a ReLU and a dot product.

The hidden layer is relu(Σⱼ e(wⱼ)W₁ⱼ + b₁), so the term of each word in each slot j can be tabulated. So can
each word's output weights, with the linear projection to tied embeddings folded in. Scoring waits on memory,
so the tables hold 16-bit integers, scaled so that no sum can overflow.
"""

import numpy as np
from numpy.typing import NDArray

from nncore import nn
from nncore.compiled import kernel
from nncore.lm.network import DenseInput, NgramNet
from nncore.lm.windowed import Windowed

LARGEST = np.iinfo(np.int16).max
CACHE_LINE_BYTES = 64
CHUNK_WORDS = 512
TINY = 1e-20


class Tables(Windowed):
    """For a net that `unnormalised.suits_tables`."""

    scores_on_host = True

    def __init__(self, net: NgramNet, reach: int) -> None:
        context = net.window
        assert isinstance(net.input, DenseInput)
        self.reach, self._slots, ops = reach, (0,) * context, net.output_bias.backend

        def times(rows: NDArray[np.float32], matrix: NDArray[np.float32]) -> NDArray[np.float32]:
            return ops.to_numpy(
                ops.matmul(ops.from_numpy(rows, copy=False), ops.from_numpy(matrix, copy=False))
            )

        embeddings, bias = net.input.embedding.table.numpy(), net.input.dense.bias.numpy()
        (words, width), hidden = embeddings.shape, len(bias)
        slots = net.input.dense.weight.numpy().reshape(context, width, hidden)
        # By Cauchy-Schwarz, no hidden unit can exceed this. Rounding adds at most 1 for each slot.
        bound = np.linalg.norm(embeddings, axis=1).max() * np.linalg.norm(slots, axis=1).sum(0) + np.abs(bias)
        unit = np.maximum(bound, TINY) / np.float32(LARGEST - context)
        side_by_side = np.concatenate(slots / unit, axis=1)

        outputs, self._biases = net.output_weight.numpy(), net.output_bias.numpy()
        projection = next((layer for layer in net.layers if isinstance(layer, nn.Dense)), None)
        if projection is not None:
            self._biases += times(outputs, projection.bias.numpy()[:, None])[:, 0]
            backwards = np.ascontiguousarray(projection.weight.numpy().T)

        self._rows, self._scales = _aligned((words, context + 1, hidden)), np.empty(words, np.float32)
        for start in range(0, words, CHUNK_WORDS):
            chunk = slice(start, start + CHUNK_WORDS)
            terms = times(embeddings[chunk], side_by_side).reshape(-1, context, hidden)
            terms[:, 0] += bias / unit
            self._rows[chunk, :context] = np.rint(terms, out=terms)
            weights = (outputs[chunk] if projection is None else times(outputs[chunk], backwards)) * unit
            self._scales[chunk] = _output_scales(weights)
            self._rows[chunk, context] = np.rint(weights / self._scales[chunk, None])

    def window_log_probs(self, tokens: NDArray[np.int64], boundary: int, pad: int) -> NDArray[np.floating]:
        targets = np.abs(tokens)
        if len(tokens) and not 0 <= targets.min() <= targets.max() < len(self._rows):
            raise IndexError("a word number is outside the vocabulary")
        logits = np.empty(len(tokens), np.float32)
        window = np.full(len(self._slots), pad)
        _logits(tokens, boundary, pad, window, self._slots, self._rows, self._scales, self._biases, logits)
        return logits


def _output_scales(weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """The finest step at which each row fits 16 bits, and its product with any hidden vector fits 32."""
    sizes = np.abs(weights)
    scales: NDArray[np.float32] = np.maximum(
        sizes.max(1) / (LARGEST - 1), sizes.sum(1) / (2 * LARGEST - weights.shape[1])
    )
    return np.maximum(scales, TINY)


def _aligned(shape: tuple[int, int, int]) -> NDArray[np.int16]:
    size = 2 * int(np.prod(shape))
    memory = np.empty(size + CACHE_LINE_BYTES, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE_BYTES :][:size].view(np.int16).reshape(shape)


@kernel
def _logits(
    tokens: NDArray[np.int64],
    boundary: int,
    pad: int,
    window: NDArray[np.int64],
    slots: tuple[int, ...],
    rows: NDArray[np.int16],
    scales: NDArray[np.float32],
    biases: NDArray[np.float32],
    logits: NDArray[np.float32],
) -> None:
    """Only the length of `slots` matters. It is part of its type, so the loop over slots is unrolled."""
    context = len(slots)
    for position in range(len(tokens)):
        word, total = abs(tokens[position]), np.int32(0)
        for unit in range(rows.shape[2]):
            # Numba widens each result to 64 bits. Narrowing them again keeps the vector lanes narrow.
            hidden = rows[window[0], 0, unit]
            for slot in range(1, len(slots)):
                hidden = np.int16(hidden + rows[window[slot], slot, unit])
            product = np.int32(max(hidden, np.int16(0))) * np.int32(rows[word, context, unit])
            total = np.int32(total + np.int32(product))
        logits[position] = total * scales[word] + biases[word]

        is_boundary = tokens[position] == boundary
        for slot in range(context - 1):
            window[slot] = pad if is_boundary else window[slot + 1]
        window[context - 1] = pad if is_boundary else word
