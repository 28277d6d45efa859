"""Scores a one-layer, self-normalised net with no matrix product: a few row sums, a ReLU and a dot product.

The hidden layer is relu(Σⱼ e(wⱼ)W₁ⱼ + b₁), so the term of each word in each slot j can be tabulated. So can
each word's output weights, with the linear projection to tied embeddings folded in. Scoring waits on memory,
so the tables hold 16-bit integers, scaled so that no sum can overflow. They are cut into bands of hidden
units, and a text goes through one band at a time, so that more words' rows stay in the cache.
"""

import numpy as np
from numpy.typing import NDArray

from nncore import nn
from nncore.lm.neural.network import DenseInput, NgramNet
from nncore.lm.neural.windowed import Windowed
from nncore_jit.host import kernel, prefetch
from nncore_jit.threads import in_threads

INT16_MAX = np.iinfo(np.int16).max
BAND = 128
CACHE_LINE_BYTES, TOKENS_AHEAD = 64, 6
COMMON_WORDS = 1000
"""Words are numbered by frequency. The rows of the first ones stay in the cache, and need no prefetch."""
CHUNK_WORDS = 256
TINY = 1e-20


class LookupTables(Windowed):
    """For a net that `unnormalised.suits_tables`. Its rows are (bands, words, slots and the output, BAND)."""

    scores_on_host = True

    def __init__(self, net: NgramNet, reach: int) -> None:
        assert isinstance(net.input, DenseInput)
        self.reach, self._slots, ops = reach, (0,) * net.window, net.backend

        def times(rows: NDArray[np.float32], matrix: NDArray[np.float32]) -> NDArray[np.float32]:
            operands = ops.from_numpy(rows, copy=False), ops.from_numpy(matrix, copy=False)
            return ops.to_numpy(ops.matmul(*operands))

        embeddings, bias = net.input.embedding.table.numpy(), _padded(net.input.dense.bias.numpy())
        (words, width), context, bands = embeddings.shape, net.window, len(bias) // BAND
        slots = _padded(net.input.dense.weight.numpy()).reshape(context, width, -1)
        # By Cauchy-Schwarz, no hidden unit can exceed this. Rounding adds at most 1 for each slot.
        bound = np.linalg.norm(embeddings, axis=1).max() * np.linalg.norm(slots, axis=1).sum(0) + np.abs(bias)
        unit = np.maximum(bound, TINY) / np.float32(INT16_MAX - context)
        side_by_side = np.concatenate(slots / unit, axis=1)

        outputs, self._biases = net.output_weight.numpy(), net.output_bias.numpy()
        projection = next((layer for layer in net.layers if isinstance(layer, nn.Dense)), None)
        if projection is not None:
            self._biases += times(outputs, projection.bias.numpy()[:, None])[:, 0]
            transposed = np.ascontiguousarray(projection.weight.numpy().T)

        self._rows, self._scales = _aligned((bands, words, context + 1, BAND)), np.empty(words, np.float32)

        def fill(start: int) -> None:
            chunk = slice(start, start + CHUNK_WORDS)
            terms = times(embeddings[chunk], side_by_side).reshape(-1, context, len(bias))
            terms[:, 0] += bias / unit
            weights = unit * _padded(
                outputs[chunk] if projection is None else times(outputs[chunk], transposed)
            )
            self._scales[chunk] = _output_scales(weights)
            _store(terms, weights / self._scales[chunk, None], self._rows, start)

        list(in_threads(fill, range(0, words, CHUNK_WORDS)))

    def window_log_probs(self, tokens: NDArray[np.int64], boundary: int, pad: int) -> NDArray[np.floating]:
        stream = np.empty(len(tokens) * (len(self._slots) + 1), np.uint32)
        starts = np.empty(len(tokens), np.uint64)
        if not _lay_out(tokens, boundary, pad, len(self._slots), len(self._biases), stream, starts):
            raise IndexError("a word number is outside the vocabulary")
        totals, logits = np.zeros(len(tokens), np.int32), np.empty(len(tokens), np.float32)
        _logits(stream, starts, self._slots, self._rows, self._scales, self._biases, totals, logits)
        return logits


def _padded(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """`values` with zeros added along the last axis, up to a multiple of `BAND`."""
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % BAND)])


def _output_scales(weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """(words,) quantisation steps: the smallest at which a row fits 16 bits, and its dot product 32."""
    sizes = np.abs(weights)
    scales: NDArray[np.float32] = np.maximum(
        sizes.max(1) / (INT16_MAX - 1), sizes.sum(1) / (2 * INT16_MAX - weights.shape[1])
    )
    return np.maximum(scales, TINY)


def _aligned(shape: tuple[int, ...]) -> NDArray[np.int16]:
    size = 2 * int(np.prod(shape))
    memory = np.empty(size + CACHE_LINE_BYTES, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE_BYTES :][:size].view(np.int16).reshape(shape)


@kernel
def _store(
    terms: NDArray[np.float32], weights: NDArray[np.float32], rows: NDArray[np.int16], first: int
) -> None:
    """Round the terms and the output weights of the words from `first` on into their rows."""
    words, context, _ = terms.shape
    for band in range(len(rows)):
        for word in range(words):
            for slot in range(context + 1):
                source = (terms[word, slot] if slot < context else weights[word])[band * BAND :]
                target = rows[band, first + word, slot]
                for unit in range(len(target)):
                    target[unit] = np.int32(np.rint(source[unit]))


@kernel
def _lay_out(
    tokens: NDArray[np.int64],
    boundary: int,
    pad: int,
    context: int,
    words: int,
    stream: NDArray[np.uint32],
    starts: NDArray[np.uint64],
) -> bool:
    """Write the words with padding after each boundary, and where each one's window starts in that stream.

    Returns whether they are all in the vocabulary.
    """
    size = 0
    for i in range(len(tokens)):
        if not -words < tokens[i] < words:
            return False
        if i == 0 or tokens[i - 1] == boundary:
            for _ in range(context):
                stream[size] = pad
                size += 1
        stream[size], starts[i] = abs(tokens[i]), size - context
        size += 1
    return True


@kernel
def _logits(
    stream: NDArray[np.uint32],
    starts: NDArray[np.uint64],
    slots: tuple[int, ...],
    rows: NDArray[np.int16],
    scales: NDArray[np.float32],
    biases: NDArray[np.float32],
    totals: NDArray[np.int32],
    logits: NDArray[np.float32],
) -> None:
    """Fill (tokens,) `logits`. `slots` only gives a length at compile time, so its loops are unrolled."""
    context, row_size = np.uint64(len(slots)), (len(slots) + 1) * BAND
    for band in range(len(rows)):
        table = rows[band]
        for i in range(len(starts)):
            coming = stream[starts[min(i + TOKENS_AHEAD, len(starts) - 1)] + context]
            if coming > COMMON_WORDS:
                for offset in range(0, row_size, CACHE_LINE_BYTES // 2):
                    prefetch(table, coming * row_size + offset)
            start, total = starts[i], totals[i]
            for unit in range(BAND):
                # Numba widens each result to 64 bits. Narrowing them again keeps the vector lanes narrow.
                hidden = table[stream[start], 0, unit]
                for slot in range(1, len(slots)):
                    hidden = np.int16(hidden + table[stream[start + np.uint64(slot)], slot, unit])
                weight = table[stream[start + context], context, unit]
                total = np.int32(total + np.int32(np.int32(max(hidden, np.int16(0))) * np.int32(weight)))
            totals[i] = total
    for i in range(len(starts)):
        word = stream[starts[i] + context]
        logits[i] = totals[i] * scales[word] + biases[word]
