"""Scores a stream of records, a block at a time and in constant memory."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from nncore.errors import SettingError
from nncore.io.blocks import Block
from nncore.lm.results import TokenScore
from nncore.text.sentences import Sentences, encode
from nncore.text.vocabulary import END, UNKNOWN, Vocabulary
from nncore_jit.host import kernel
from nncore_jit.threads import in_threads, shared_property

if TYPE_CHECKING:
    from nncore.lm.model import LanguageModel


@dataclass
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

    def __post_init__(self) -> None:
        records = len(self.block.last_sentences)
        self.bounds = np.zeros(records + 1, np.intp)
        """Record i holds the tokens from `bounds[i]` up to `bounds[i + 1]`."""
        self.log_probs, self.oov = np.empty(records), np.empty(records, np.intp)
        scores = self.sentences.tokens, self.class_log_probs, self.block.last_sentences, bool(self.eos)
        _add_up(*scores, self.bounds, self.log_probs, self.oov)
        owners = self.bounds.searchsorted(self.sentences.unseen_positions, "right") - 1
        self.log_probs += np.bincount(owners, self.spelling_log_probs, records)
        self.tokens = np.diff(self.bounds)
        if not self.eos:
            self.tokens -= self.block.sentence_counts
        self.log_probs[self.block.skipped], self.tokens[self.block.skipped] = math.nan, 0

    @shared_property
    def token_log_probs(self) -> NDArray[np.float64]:
        log_probs = self.class_log_probs.astype(np.float64)
        log_probs[self.sentences.unseen_positions] += self.spelling_log_probs
        return log_probs

    @shared_property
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
        parts = self.words[span], self.token_log_probs[span].tolist(), self.sentences.tokens[span].tolist()
        return [
            TokenScore(word, log_prob, token == UNKNOWN)
            for word, log_prob, token in zip(*parts, strict=True)
            if self.eos or token != END
        ]

    @shared_property
    def words(self) -> list[str]:
        """The text of each token."""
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
        model = self._model
        sentences = encode(block.sentences, model.tokenizer, model.vocabulary, compiled=True)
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
            starts = np.append(0, sentences.ends[block.last_sentences[:-1]] + 1)
            return source.document_log_probs(tokens, starts, self._bos)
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


@kernel
def _add_up(
    tokens: NDArray[np.int64],
    log_probs: NDArray[np.floating],
    last_sentences: NDArray[np.intp],
    eos: bool,
    bounds: NDArray[np.intp],
    sums: NDArray[np.float64],
    oov: NDArray[np.intp],
) -> None:
    """Fill the last three arrays, for each record."""
    record = sentence = unknown = 0
    total = 0.0
    for i in range(len(tokens)):
        unknown += tokens[i] == UNKNOWN
        if eos or tokens[i] != END:
            total += log_probs[i]
        if tokens[i] == END:
            if sentence == last_sentences[record]:
                bounds[record + 1], sums[record], oov[record] = i + 1, total, unknown
                record, total, unknown = record + 1, 0.0, 0
            sentence += 1
