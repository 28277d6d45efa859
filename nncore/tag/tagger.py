"""A trained tagger of words and spans."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from nncore.errors import InputError, warn
from nncore.io.cells import shown
from nncore.io.frames import is_frame
from nncore.io.sources import Data, name_of
from nncore.registry import use_backend
from nncore.tag.inference import SIZES, Predictor
from nncore.tag.metrics import TagEvaluation, TagEvaluator
from nncore.tag.parts import TaggerParts
from nncore.tag.reading import Block, Reader
from nncore.tag.settings import DataSettings
from nncore.tag.tokenising import WordSplitter
from nncore.training import ProgressCallback
from nncore_jit.threads import in_threads, shared_property
from nncore_spec import Backend

BLOCK_SENTENCES, BLOCK_TEXTS = 256, 64
FEW_SENTENCES = 4
"""Up to this many are tagged faster one by one than as a block."""


class Span(NamedTuple):
    """`text` is the raw text from `start` up to `end`. `confidence` is that of the least certain word."""

    start: int
    end: int
    label: str
    text: str
    confidence: float


@dataclass(eq=False, repr=False)
class Tagger(TaggerParts):
    """Made by `train` or `nncore.load`. It stays on the backend where it was trained or loaded.

    >>> sentences = [[("Ada", "B-PER"), ("wrote", "O")], [("ask", "O"), ("Ada", "B-PER"), ("Byron", "I-PER")]]
    >>> tagger = Tagger.train(sentences, backend="numpy")
    >>> tagger.tag([["ask", "Ada"]])
    [['O', 'B-PER']]
    >>> tagger.spans(["ask Ada Byron"])[0][0][:4]
    (4, 13, 'PER', 'Ada Byron')
    """

    def __post_init__(self) -> None:
        self.backend, self.scheme = self.net.output.bias.backend, self.tag_set.scheme
        self.labels = tuple(self.tag_set.labels)

    @staticmethod
    def train(
        sentences: Data,
        valid: Data | None = None,
        *,
        backend: str | Backend | None = None,
        progress: ProgressCallback | bool = False,
        **settings: Any,
    ) -> "Tagger":
        """Train on a `Path`, a table, or sentences that are each a list of (word, tag) or (words, tags).

        `settings` are those of `TaggerSettings` and `DataSettings`. `valid` is for early stopping.
        """
        from nncore.tag.training import train  # Tagging does not load it.

        with use_backend(backend):
            return Tagger(**vars(train(sentences, valid, settings, progress)))

    def tag(self, sentences: Iterable[Sequence[str]]) -> list[list[str]]:
        """For each list of words, a list of tags."""
        if not isinstance(sentences, list) or len(sentences) > 2 * BLOCK_SENTENCES:
            return list(self.stream(sentences))
        self.warm_up()
        if len(sentences) > FEW_SENTENCES:
            return self.tag_block(sentences)
        _require_words(sentences)
        return [self.tag_set.values(self._predictor.predict_one(words)) for words in sentences]

    def stream(self, sentences: Iterable[Sequence[str]]) -> Iterator[list[str]]:
        """`tag` for any number of sentences, in constant memory."""
        self.warm_up()
        if isinstance(sentences, str | os.PathLike):
            _require_words([sentences])
        return chain.from_iterable(in_threads(self.tag_block, _in_blocks(sentences, BLOCK_SENTENCES)))

    def tag_block(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        """`tag`, as one block and without warming up."""
        _require_words(sentences)
        classes = self._predictor.predict(sentences).classes
        return classes.split(self.tag_set.values(classes))

    def spans(self, texts: Iterable[str]) -> list[list[Span]]:
        """For each raw text, its spans in order. With plain tags, every word is one."""
        self.warm_up()
        if isinstance(texts, str):
            raise TypeError("a bare string is ambiguous here: pass a list such as [text]")
        if is_frame(texts) or isinstance(texts, Mapping):  # Its columns' names would be taken for the texts.
            raise TypeError('pass the column of texts, such as table["text"], and not the whole table')
        return [spans for block in _in_blocks(texts, BLOCK_TEXTS) for spans in self._spans(block)]

    def evaluate(self, data: Data, **options: Any) -> TagEvaluation:
        """Compare with the tags of `data`, which is as for `train`. `options` are those of `DataSettings`."""

        def tagged(block: Block) -> tuple[Block, list[str]]:
            return block, self.tag_set.tags(self._predictor.predict(block.words).classes).tolist()

        self.warm_up()
        evaluator = TagEvaluator(self._word_counts, self.tag_set.has_spans)
        for block, tags in in_threads(
            tagged, Reader(DataSettings.from_mapping(options), self.columns).read(data)
        ):
            evaluator.add(block.words, block.tags, tags)
        if not evaluator.words:
            raise InputError(f"{name_of(data)} has no tagged sentences")
        if not (result := evaluator.result()).accuracy:
            warn(f"no tag of {name_of(data)} was predicted; check --tag-column")
        if unknown := sorted(result.types.keys() - self.labels):
            count = sum(result.types[label].examples for label in unknown)
            warn(
                f"{count:,} of the true labels, such as {shown(unknown[0])}, "
                "are not the model's, and count as errors"
            )
        return result

    def _spans(self, texts: list[str]) -> list[list[Span]]:
        if odd := [text for text in texts if not isinstance(text, str)]:
            raise TypeError(f"a text must be a string, not {shown(odd[0])}; `tag` takes lists of words")
        split = [self._splitter.sentences(text) for text in texts]
        words = [[text[a:b] for a, b in one] for text, own in zip(texts, split, strict=True) for one in own]
        tokens = list(chain.from_iterable(chain.from_iterable(split)))
        owners = np.repeat(np.arange(len(texts)), [sum(map(len, own)) for own in split])
        classes, log_probabilities = self._predictor.predict(words)
        probabilities, found = np.exp(log_probabilities).tolist(), list[list[Span]]([] for _ in texts)
        spans = self.tag_set.spans(classes)
        for number, first, stop, label in np.stack([owners[spans.starts], *spans], 1).tolist():
            start, end, confidence = tokens[first][0], tokens[stop - 1][1], min(probabilities[first:stop])
            found[number].append(Span(start, end, self.labels[label], texts[number][start:end], confidence))
        return found

    def _kernel_facts(self) -> object:
        return replace(self.settings, seed=0), len(self.tag_set)

    def _exercise(self) -> None:
        if not self.backend.implements("top_k"):  # It has no kernels to choose between, and may be slow.
            return
        for size in SIZES:
            self._predictor.predict([["a"] * (size - 1)])

    @shared_property
    def _predictor(self) -> Predictor:
        return Predictor(self.net, self.lexicon, self.seen, self.tag_set, self.settings.recall_bias)

    @shared_property
    def _word_counts(self) -> dict[str, int]:
        counts = np.bincount(self.seen[:, 0], self.seen[:, 2], len(self.lexicon.words)).astype(np.int64)
        return dict(zip(self.lexicon.words, counts.tolist(), strict=True))

    @shared_property
    def _splitter(self) -> WordSplitter:
        return WordSplitter(self._word_counts)


def _in_blocks(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def _require_words(sentences: Sequence[Any]) -> None:
    for words in sentences:
        if type(words) is not list and not isinstance(words, list | tuple | np.ndarray):
            raise TypeError(
                f"a sentence must be a list of words, not {shown(words)}: "
                "pass [words] to `tag` for one sentence, or [text] to `spans` for raw text"
            )
