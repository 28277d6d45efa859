"""From words to their classes: a block of sentences at a time, or one sentence by replaying ops."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.autograd import Tensor, no_grad
from nncore.nn.recording import RecordingPool
from nncore.tag.decoding import viterbi
from nncore.tag.features import as_text
from nncore.tag.lexicon import BOUNDARY, Lexicon, Tables, bags_of, empty_bags, fill_bags, scratch
from nncore.tag.network import TaggerNet, windows_of
from nncore.tag.schemes import TagSet
from nncore.text.array_types import Integers
from nncore.text.ragged import Ragged
from nncore_spec import Array, Bags

Scores: TypeAlias = NDArray[np.float32]

CHUNK_WORDS = 1024
"""The net takes this many words at once, so that its layers stay in the cache."""
MAX_REPLAYED_WORDS, PLACES_STEP = 127, 8
"""A short sentence is padded to a multiple of the step, so that few shapes need a recording."""
ENTRIES_PER_PLACE = 16
"""A replay has room for this many. A known word needs one."""


class Tagged(NamedTuple):
    classes: Ragged
    log_probabilities: Scores
    """(words,): of each word's class."""


class Predictor:
    """The net as it is now, with each known word's features summed ahead. Threads may share it."""

    def __init__(
        self, net: TaggerNet, lexicon: Lexicon, seen: Integers, tag_set: TagSet, recall_bias: float
    ) -> None:
        ops, tables = net.output.bias.backend, lexicon.tables(seen)
        table = net.features.table.array
        sums = ops.embedding_bag(table, *map(ops.from_numpy, bags_of(tables, lexicon.words)))
        self._logits = partial(_logits, net, ops.concatenate([table, sums], 0))
        self._ops, self._tables = ops, tables._replace(summed_words=len(lexicon.words))
        self._margin, self._tag_set, self._recall_bias = len(net.layers), tag_set, recall_bias
        self._replay = RecordingPool(
            partial(_record, net, self._logits, self._tables, tag_set, recall_bias)
        ).run

    def predict(self, sentences: Sequence[Sequence[str]]) -> Tagged:
        offsets = Ragged.of_sizes([], list(map(len, sentences))).offsets
        ops, words = self._ops, np.arange(offsets[-1])
        classes, chosen = np.zeros(len(words), np.int64), np.zeros(len(words), np.float32)
        if not self._tag_set.has_spans:  # Plain tags may be many, so their scores are not kept.
            for part, logits in self.logits(sentences):
                best = ops.top_k(ops.log_softmax(logits), 1)
                chosen[part], classes[part] = (ops.to_numpy(column)[:, 0] for column in best)
            return Tagged(Ragged(classes, offsets), chosen)
        scores = np.empty((len(words), len(self._tag_set)), np.float32)
        for part, logits in self.logits(sentences):
            scores[part] = ops.to_numpy(ops.log_softmax(logits))
        viterbi(
            self._recall_bias, scores, offsets, np.empty((len(words), len(self._tag_set.labels) + 1)), classes
        )
        return Tagged(Ragged(classes, offsets), scores[words, classes])

    def predict_one(self, words: Sequence[str]) -> Ragged:
        """The classes of `predict([words])`."""
        if len(words) <= MAX_REPLAYED_WORDS:
            places = len(words) // PLACES_STEP * PLACES_STEP + PLACES_STEP
            if (classes := self._replay((1, places), words)) is not None:
                return classes
        return self.predict([words]).classes

    def logits(self, sentences: Sequence[Sequence[str]]) -> Iterator[tuple[slice, Array]]:
        """Chunks of the words, with their logits. Each is read with a margin, so cuts make no difference."""
        ops, words = self._ops, list(chain.from_iterable(sentences))
        owners = np.repeat(np.arange(len(sentences)), list(map(len, sentences)))
        for start in range(0, len(words), CHUNK_WORDS):
            stop = min(start + CHUNK_WORDS, len(words))
            read = slice(max(0, start - self._margin), stop + self._margin)
            inputs = *bags_of(self._tables, [BOUNDARY, *words[read]]), windows_of(np.append(-1, owners[read]))
            [logits] = self._logits(*(ops.from_numpy(array, copy=False) for array in inputs))
            yield slice(start, stop), ops.slice(logits, 0, 1 + start - read.start, 1 + stop - read.start)


def _logits(
    net: TaggerNet, table: Array, ids: Array, weights: Array, offsets: Array, windows: Array
) -> list[Array]:
    ops = net.output.bias.backend
    vectors = Tensor.wrap(ops, ops.embedding_bag(table, ids, weights, offsets))
    with no_grad():
        return [net(vectors, Tensor.wrap(ops, windows)).array]


@lru_cache(MAX_REPLAYED_WORDS + 1)
def _layout(words: int, places: int) -> tuple[Integers, Integers]:
    """The windows and the offsets of one sentence, between the boundary and padding."""
    return windows_of(np.repeat([-1, 0, 1], [1, words, places - words - 1])), np.array([0, words])


def _record(
    net: TaggerNet,
    logits: Callable[..., list[Array]],
    tables: Tables,
    tag_set: TagSet,
    recall_bias: float,
    key: tuple[int, int],
    _words: Any,
) -> Callable[[Sequence[str]], Ragged | None]:
    """A function from a sentence to its classes, or to None if its features do not fit."""
    _, places = key
    bags, buffers, capacity = empty_bags(places), scratch(), places * ENTRIES_PER_PLACE
    bags.ids[:], bags.weights[:] = 0, 0
    inputs = Bags(bags.ids[:capacity], bags.weights[:capacity], bags.offsets)
    fill = fill_bags.bind(tables, b"", *buffers, bags)
    replay = net.output.bias.backend.record_function(logits, *inputs, _layout(0, places)[0])
    totals = np.empty((places, len(tag_set.labels) + 1))

    def predict(words: Sequence[str]) -> Ragged | None:
        if fill(as_text([BOUNDARY, *words]), *buffers, bags) > capacity:
            return None
        windows, offsets = _layout(len(words), places)
        scores = replay(*inputs, windows)[0][1 : len(words) + 1]
        classes = scores.argmax(1)
        if tag_set.has_spans:
            viterbi(recall_bias, scores, offsets, totals, classes)
        return Ragged(classes, offsets)

    return predict
