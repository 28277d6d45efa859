"""From words to their classes, by replaying the net's ops on chunks of a few fixed sizes."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.autograd import Tensor, no_grad
from nncore.nn.recording import RecordingPool
from nncore.tag.decoding import viterbi
from nncore.tag.features import as_text
from nncore.tag.lexicon import BOUNDARY, MAX_ENTRIES, Lexicon, Tables, bags_of, empty_bags, fill_bags, scratch
from nncore.tag.network import TaggerNet, windows_of
from nncore.tag.schemes import TagSet
from nncore.text.array_types import Integers
from nncore.text.ragged import Ragged
from nncore_spec import Array, Bags

Scores: TypeAlias = NDArray[np.float32]
"""(words, classes) log probabilities."""

SIZES = (8, 16, 24, 32, 48, 64, 128, 256, 512)
"""A chunk is padded to one of these numbers of places, with the boundary. The largest stays in the cache."""
USUAL_ENTRIES = 12
"""A known word is one entry of a bag. A chunk with more than this for each place gets a roomier recording."""


class Tagged(NamedTuple):
    classes: Ragged
    log_probabilities: NDArray[np.float32]
    """(words,): of each word's class."""


class Predictor:
    """The net as it is now, with each known word's features summed ahead. Threads may share it."""

    def __init__(
        self, net: TaggerNet, lexicon: Lexicon, seen: Integers, tag_set: TagSet, recall_bias: float
    ) -> None:
        ops, tables, table = net.output.bias.backend, lexicon.tables(seen), net.features.table.array
        sums = ops.embedding_bag(table, *map(ops.from_numpy, bags_of(tables, lexicon.words)))
        tables = tables._replace(summed_words=len(lexicon.words))
        self._replay = RecordingPool(partial(_record, net, ops.concatenate([table, sums], 0), tables)).run
        self._margin, self._tag_set = len(net.layers), tag_set
        self._recall_bias, self._totals = recall_bias, len(tag_set.labels) + 1

    def predict(self, sentences: Sequence[Sequence[str]]) -> Tagged:
        offsets = Ragged.of_sizes([], list(map(len, sentences))).offsets
        classes, chosen = np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.float32)
        chunks = self.scores(sentences)
        if self._tag_set.has_spans:  # Spans may cross a chunk's end. Plain tags do not, and may be many.
            whole = np.concatenate(
                [np.zeros((0, len(self._tag_set)), np.float32), *(part for _, part in chunks)]
            )
            chunks = iter([(slice(None), whole)])
        for part, scores in chunks:
            classes[part] = found = self._decode(scores, offsets)
            chosen[part] = scores[np.arange(len(found)), found]
        return Tagged(Ragged(classes, offsets), chosen)

    def predict_one(self, words: Sequence[str]) -> Ragged:
        """The classes of `predict([words])`, with less work in Python."""
        if len(words) >= SIZES[-1]:
            return self.predict([words]).classes
        windows, offsets = _layout(len(words))
        return Ragged(self._decode(self._chunk(words, windows), offsets), offsets)

    def scores(self, sentences: Sequence[Sequence[str]]) -> Iterator[tuple[slice, Scores]]:
        """Chunks of the words, with their scores. Each is read with a margin, so cuts make no difference."""
        words, step = list(chain.from_iterable(sentences)), SIZES[-1] - 1 - 2 * self._margin
        owners = np.repeat(np.arange(len(sentences)), list(map(len, sentences)))
        for start in range(0, len(words), step):
            stop = min(start + step, len(words))
            read = slice(max(0, start - self._margin), stop + self._margin)
            scores = self._chunk(words[read], _padded_windows(owners[read]))
            yield slice(start, stop), scores[start - read.start : stop - read.start]

    def _chunk(self, words: Sequence[str], windows: Integers) -> Scores:
        inputs = as_text([BOUNDARY, *words]), windows
        scores = self._replay((1, len(windows), USUAL_ENTRIES), inputs)
        if scores is None:
            scores = self._replay((1, len(windows), MAX_ENTRIES), inputs)
        assert scores is not None
        return scores[1 : len(words) + 1]

    def _decode(self, scores: Scores, offsets: Integers) -> Integers:
        if not self._tag_set.has_spans:
            return scores.argmax(1)  # type: ignore[no-any-return]
        classes = np.empty(len(scores), np.int64)
        viterbi(self._recall_bias, scores, offsets, np.empty((len(scores), self._totals)), classes)
        return classes


def _padded_windows(sentences: Integers) -> Integers:
    """The windows of the boundary, of words in these sentences, and of padding."""
    owners = np.full(next(size for size in SIZES if size > len(sentences)), -2)
    owners[0], owners[1 : len(sentences) + 1] = -1, sentences
    return windows_of(owners)


@lru_cache(128)
def _layout(words: int) -> tuple[Integers, Integers]:
    """The windows and the offsets of one sentence."""
    return _padded_windows(np.zeros(words, np.int64)), np.array([0, words])


def _record(
    net: TaggerNet, table: Array, tables: Tables, key: tuple[int, int, int], example: tuple[bytes, Integers]
) -> Callable[[tuple[bytes, Integers]], Scores | None]:
    """A function from a chunk's text and windows to its scores, or to None if its bags do not fit."""
    ops, (_, places, entries) = net.output.bias.backend, key
    bags, buffers, capacity = empty_bags(places), scratch(), places * entries
    bags.ids[:], bags.weights[:] = 0, 0
    inputs = Bags(bags.ids[:capacity], bags.weights[:capacity], bags.offsets)

    def log_probabilities(ids: Array, weights: Array, offsets: Array, windows: Array) -> list[Array]:
        vectors = Tensor.wrap(ops, ops.embedding_bag(table, ids, weights, offsets))
        with no_grad():
            return [ops.log_softmax(net(vectors, Tensor.wrap(ops, windows)).array)]

    fill = fill_bags.bind(tables, b"", *buffers, bags)
    replay = ops.record_function(log_probabilities, *inputs, example[1])

    def scores(chunk: tuple[bytes, Integers]) -> Scores | None:
        text, windows = chunk
        return replay(*inputs, windows)[0] if fill(text, *buffers, bags) <= capacity else None

    return scores
