"""Scores a stream of records, a block at a time and in constant memory."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nncore.io.blocks import Block
from nncore.lm.results import TokenScore
from nncore.text.sentences import Sentences, look_up
from nncore.text.spelling import SpellingModel
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import END, UNKNOWN, Vocabulary
from nncore_jit.host import kernel
from nncore_jit.threads import in_threads, shared_property


class TokenScorer(ABC):
    """Gives a log probability to each token of a text: (tokens,) word numbers → (tokens,) floats."""

    reach: int = 0
    """How many tokens of a document's earlier lines it reads."""
    scores_on_host = True
    """Whether to score blocks on several threads. It is False if a backend's own threads do the work."""
    block_scale = 1
    """It is fastest on blocks of this many times the usual size."""

    @abstractmethod
    def token_log_probs(self, tokens: NDArray[np.int64], bos: bool = True) -> NDArray[np.floating]:
        """log P(token | the tokens before it in its sentence), for sentences that each end in `END`.

        Without `bos`, what came before each sentence is unknown, rather than `<s>`.
        """

    def block_log_probs(
        self, tokens: NDArray[np.int64], starts: NDArray[np.intp] | None, bos: bool = True
    ) -> NDArray[np.floating]:
        """The same as (1, tokens). A model with a cache adds a second row, of its scores without that.

        With `starts`, documents begin there, and an override with `reach` reads across their lines. `bos`
        then applies only to a document's first sentence, since the others follow a `</s>`.
        """
        log_probs = self.token_log_probs(tokens, bos or starts is not None)
        if starts is not None and not bos:
            is_end = tokens == END
            sentences = is_end.cumsum() - is_end
            is_first = np.isin(sentences, sentences[starts])
            log_probs[is_first] = self.token_log_probs(tokens[is_first], False)
        return log_probs[None]


@dataclass
class ScoredBlock:
    """The scores of a block's tokens, and their sums for each record. A skipped record scores NaN."""

    block: Block
    vocabulary: Vocabulary
    sentences: Sentences
    class_log_probs: NDArray[np.floating]
    """For each token. An unseen word has that of `<unk>`."""
    uncached_log_probs: NDArray[np.floating]
    """The same without any cache, which rewards junk that is made of a few words."""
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


@dataclass
class BlockScorer:
    """Tokenises and scores the blocks of one text. With `document`, its lines form one document."""

    tokenizer: Tokenizer
    vocabulary: Vocabulary
    spelling: SpellingModel | None
    token_scorer: TokenScorer
    bos: bool
    eos: bool
    document: bool

    def __post_init__(self) -> None:
        self._earlier_tokens = np.zeros(0, np.int64)

    def score(self, block: Block) -> ScoredBlock:
        sentences = look_up(self.vocabulary.table, self.tokenizer.spaced(block.sentences))
        spelling = (
            np.zeros(len(sentences.unseen_positions))
            if self.spelling is None
            else self.spelling.log_probs_of_text(sentences.unseen_text)
        )
        log_probs = self._log_probs(block, sentences)
        return ScoredBlock(block, self.vocabulary, sentences, log_probs[0], log_probs[-1], spelling, self.eos)

    def _log_probs(self, block: Block, sentences: Sentences) -> NDArray[np.floating]:
        scorer, tokens = self.token_scorer, sentences.tokens
        if block.are_documents and scorer.reach:
            starts = np.append(0, sentences.ends[block.last_sentences[:-1]] + 1)
            return scorer.block_log_probs(tokens, starts, self.bos)
        if not self.document:
            return scorer.block_log_probs(tokens, None, self.bos)
        joined = np.concatenate([self._earlier_tokens, tokens])
        self._earlier_tokens = joined[-scorer.reach :]
        return scorer.block_log_probs(joined, np.zeros(1, np.intp), self.bos)[:, -len(tokens) :]


def score_blocks(scorers: Sequence[BlockScorer], blocks: Iterable[Block]) -> Iterator[list[ScoredBlock]]:
    """For each block, in order, its scores from each of the scorers."""

    def score(block: Block) -> list[ScoredBlock]:
        return [scorer.score(block) for scorer in scorers]

    # A document's blocks each need the one before, and a backend has threads of its own.
    if any(scorer.document or not scorer.token_scorer.scores_on_host for scorer in scorers):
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
    """Sum (tokens,) log probabilities by record: fill (records + 1,) `bounds`, and `sums` and `oov`."""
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
