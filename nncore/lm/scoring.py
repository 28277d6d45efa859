"""Scores a stream of records, a block at a time and in constant memory."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from nncore.errors import SettingError
from nncore.lm.results import TokenScore
from nncore.text.blocks import Block
from nncore.text.sentences import Sentences, encode
from nncore.text.vocabulary import END, UNKNOWN, Vocabulary
from nncore.threads import in_threads

if TYPE_CHECKING:
    from nncore.lm.model import LanguageModel

FEW_CHARACTERS = 2000
"""Python splits so short a text in less time than a kernel and its table take to load."""


@dataclass(frozen=True)
class ScoredBlock:
    """The scores of a block's tokens, and their sums for each record. A skipped record scores NaN."""

    block: Block
    vocabulary: Vocabulary
    sentences: Sentences
    class_log_probs: NDArray[np.floating]
    """For each token. An unseen word has that of `<unk>`."""
    spelling_log_probs: NDArray[np.float64]
    """For each unseen word."""
    eos: bool

    @cached_property
    def token_log_probs(self) -> NDArray[np.float64]:
        log_probs = self.class_log_probs.astype(np.float64)
        log_probs[self.sentences.unseen_positions] += self.spelling_log_probs
        if not self.eos:
            log_probs[self.sentences.ends] = 0
        return log_probs

    @cached_property
    def bounds(self) -> NDArray[np.intp]:
        """Record i holds the tokens from `bounds[i]` up to `bounds[i + 1]`."""
        return _record_bounds(self.block, self.sentences)

    @cached_property
    def log_probs(self) -> NDArray[np.float64]:
        sums = np.add.reduceat(self.token_log_probs, self.bounds[:-1])
        sums[self.block.skipped] = math.nan
        return sums

    @cached_property
    def tokens(self) -> NDArray[np.intp]:
        counts = self.bounds[1:] - self.bounds[:-1]
        if not self.eos:
            counts -= np.diff(self.block.last_sentences, prepend=-1)
        counts[self.block.skipped] = 0
        return counts

    @cached_property
    def oov(self) -> NDArray[np.intp]:
        before = np.flatnonzero(self.sentences.tokens == UNKNOWN).searchsorted(self.bounds)
        return before[1:] - before[:-1]

    @cached_property
    def perplexities(self) -> NDArray[np.float64]:
        with np.errstate(all="ignore"):
            return np.exp(-self.log_probs / self.tokens)

    def totals(self) -> Iterator[tuple[float, int, int]]:
        """The log probability, tokens and unknown words of each record."""
        return zip(self.log_probs.tolist(), self.tokens.tolist(), self.oov.tolist(), strict=True)

    def token_scores(self, record: int) -> list[TokenScore]:
        if math.isnan(self.log_probs[record]):
            return []
        span = slice(self.bounds[record], self.bounds[record + 1])
        parts = self._words[span], self.token_log_probs[span].tolist(), self.sentences.tokens[span].tolist()
        return [
            TokenScore(word, log_prob, token == UNKNOWN)
            for word, log_prob, token in zip(*parts, strict=True)
            if self.eos or token != END
        ]

    @cached_property
    def _words(self) -> list[str]:
        return self.sentences.words(self.vocabulary)


class Scorer:
    """Scores the blocks of one text. With `document`, the lines of plain text are one document."""

    def __init__(
        self,
        model: "LanguageModel",
        bos: bool = True,
        eos: bool = True,
        document: bool = False,
        unnormalised: bool = False,
    ) -> None:
        if document and not model.reach:
            raise SettingError(
                "this model reads each sentence by itself; leave out --document, or train a model with it"
            )
        self._model, self._bos, self._eos, self._document = model, bos, eos, document
        self._source = model.unnormalised() if unnormalised else model
        self._earlier = np.zeros(0, np.int64)
        # A backend has threads of its own, and a document's blocks each need the one before.
        self.is_serial = document or not self._source.scores_on_host

    def score(self, block: Block) -> ScoredBlock:
        model, compiled = self._model, sum(map(len, block.sentences)) > FEW_CHARACTERS
        sentences = encode(block.sentences, model.tokenizer, model.vocabulary, compiled)
        spelling = (
            np.zeros(len(sentences.unseen_positions))
            if model.spelling is None
            else model.spelling.log_probs_of_text(sentences.unseen_text)
        )
        log_probs = self._log_probs(block, sentences)
        return ScoredBlock(block, model.vocabulary, sentences, log_probs, spelling, self._eos)

    def _log_probs(self, block: Block, sentences: Sentences) -> NDArray[np.floating]:
        source, tokens = self._source, sentences.tokens
        if block.fields is not None and self._model.reach:
            return source.document_log_probs(tokens, _record_bounds(block, sentences)[:-1], self._bos)
        if not self._document:
            return source.token_log_probs(tokens, self._bos)
        joined = np.concatenate([self._earlier, tokens])
        self._earlier = joined[-self._model.reach :]
        return source.document_log_probs(joined, np.zeros(1, np.intp), self._bos)[-len(tokens) :]


def score_blocks(scorers: Sequence[Scorer], blocks: Iterable[Block]) -> Iterator[list[ScoredBlock]]:
    """Each block as each of the scorers sees it."""

    def score(block: Block) -> list[ScoredBlock]:
        return [scorer.score(block) for scorer in scorers]

    if any(scorer.is_serial for scorer in scorers):
        return map(score, blocks)
    return in_threads(score, blocks, lambda block: block.before_pause)


def _record_bounds(block: Block, sentences: Sentences) -> NDArray[np.intp]:
    bounds = np.zeros(len(block.lines) + 1, np.intp)
    bounds[1:] = sentences.ends[block.last_sentences] + 1
    return bounds
