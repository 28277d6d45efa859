"""What every language model can do, given its probabilities for word numbers."""

import math
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from nncore.errors import SettingError
from nncore.io.atomic import PathLike
from nncore.io.blocks import Block, Reading, read_records
from nncore.io.fields import Answer
from nncore.io.jobs import Counts
from nncore.io.model_file import Contents
from nncore.io.sources import Data, Source, name_of, names_files, paths_in
from nncore.lm.annotation import ScoreFields
from nncore.lm.evaluation import perplexity_report
from nncore.lm.filtering.calibration import Calibration, estimated_unigram, unigram_of
from nncore.lm.filtering.choosing import filter_rule
from nncore.lm.filtering.rules import VERDICTS, FilterSettings, Verdict
from nncore.lm.generation import GenerationSettings, Prefixes, continuations, draw
from nncore.lm.results import NextWord, PerplexityReport, Score, TokenScore, UnnormalisedScore
from nncore.lm.scoring import BlockScorer, ScoredBlock, TokenScorer, score_blocks
from nncore.model import Model, class_of
from nncore.text.array_types import Integers
from nncore.text.sentences import encode
from nncore.text.spelling import SpellingModel
from nncore.text.tokenizers import Tokenizer
from nncore.text.top_k import highest
from nncore.text.vocabulary import UNKNOWN, Vocabulary
from nncore_spec import Backend

UNSEEN_WORD = "\U0010fffd"
"""A private-use character, which not even a model of characters will know."""


class Predictor(NamedTuple):
    """A model's way to score one word at a time, for `IncrementalScorer`."""

    order: int
    predict: Callable[[tuple[int, ...], int], tuple[float, int, int]]
    """(context, word) → (log P, the n-gram's length, how many last words the next context needs).

    The context may be longer than the model needs, when it is part of a mixture.
    """


class LanguageModel(Model, TokenScorer):
    """Gives probabilities to sentences. One line is one sentence, `</s>` counts, and logs are natural.

    >>> lines = ["the cat sat", "the dog ran"] * 20
    >>> lm = LanguageModel.train(lines, epochs=30, hidden_size=16, embedding_size=8, learning_rate=0.05)
    >>> lm.next_words("the cat", k=1)[0].word
    'sat'
    >>> lm.log_prob("the dog ran") > lm.log_prob("ran dog the")
    True
    """

    tokenizer: Tokenizer
    vocabulary: Vocabulary
    spelling: SpellingModel | None
    backend: Backend | None = None
    calibration: Calibration | None = None
    """How held-out records score, if any were held out."""
    training_tokens: int = 0
    """The size of its training text. It is 0 if that is not known, as for ARPA, a mixture or fine-tuning."""

    @classmethod
    def train(cls, corpus: Data, valid: Data | None = None, **options: Any) -> Any:
        """Train a neural model on files, a frame or lines. `NeuralModel.train` describes the `options`."""
        if not issubclass(neural := class_of("neural-lm"), cls):
            raise SettingError(
                f"train makes a neural model, not a {cls.__name__}; use its estimate or fit method"
            )
        return neural.train(corpus, valid, **options)

    @abstractmethod
    def next_log_probs(self, prefix: NDArray[np.int64]) -> NDArray[np.floating]:
        """(words,) log P(word | `<s>` and the prefix), as a new array."""

    @abstractmethod
    def predictor(self) -> Predictor:
        """How to score one word at a time."""

    @abstractmethod
    def _contents(self) -> Contents:
        """`contents`, without the calibration and `training_tokens`."""

    @classmethod
    @abstractmethod
    def _from_contents(cls, contents: Contents) -> Self: ...

    def contents(self) -> Contents:
        contents = self._contents()
        if self.training_tokens:
            contents = replace(contents, header=contents.header | {"training_tokens": self.training_tokens})
        return contents if self.calibration is None else self.calibration.added_to(contents)

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        model = cls._from_contents(contents)
        model.calibration = Calibration.from_contents(contents, len(model.vocabulary))
        model.training_tokens = max(0, int(contents.header.get("training_tokens", 0)))
        return model

    def calibration_on(self, blocks: Sequence[Block], counts: Integers | None = None) -> Calibration | None:
        """How these unseen records score. `counts` are those of each word in the training text, if known."""
        scored = [one for [one] in score_blocks([self.block_scorer()], blocks)]
        if counts is None:
            unigram = estimated_unigram(scored, self.next_log_probs(np.array([UNKNOWN])))
        else:
            unigram = unigram_of(counts)
        return Calibration.of(scored, self.tokenizer, unigram)

    def unnormalised(self) -> TokenScorer:
        """A scorer that skips the softmax's sum."""
        raise SettingError(
            "only a self-normalised neural model can give unnormalised scores; train one with --preset fast"
        )

    def evaluate(self, corpus: Data, **reading: Any) -> PerplexityReport:
        """The perplexity of a corpus, which is read as a stream.

        Here and below, `reading` holds the settings of `Reading`, such as `field` and `on_error`.
        """
        return perplexity_report(self.scored_blocks(corpus, Reading(**reading)), name_of(corpus))

    def scores(self, texts: Data, bos: bool = True, eos: bool = True, **reading: Any) -> Iterator[Score]:
        """A stream of one score for each record. `bos` and `eos`: whether lines begin and end sentences.

        Where a model reads across lines, `bos` is for the first line of each document only.
        """
        blocks = self.scored_blocks(texts, Reading(**reading), bos, eos)
        return (score for scored in blocks for score in starmap(Score, scored.totals()))

    def unnormalised_scores(
        self, texts: Data, bos: bool = True, eos: bool = True, **reading: Any
    ) -> Iterator[UnnormalisedScore]:
        """`scores` without the softmax's sum, and so many times faster, for a self-normalised model."""
        blocks = self.scored_blocks(texts, Reading(**reading), bos, eos, unnormalised=True)
        return (score for scored in blocks for score in starmap(UnnormalisedScore, scored.totals()))

    def token_scores(
        self, texts: Data, bos: bool = True, eos: bool = True, **reading: Any
    ) -> Iterator[list[TokenScore]]:
        """The score of each token of each record, as a stream."""
        blocks = self.scored_blocks(texts, Reading(**reading), bos, eos)
        return (scored.token_scores(i) for scored in blocks for i in range(len(scored.block)))

    def annotate(
        self,
        data: Data,
        output: PathLike,
        *,
        prefix: str = "",
        per_token: bool = False,
        unnormalised: bool = False,
        resume: bool = False,
        part: tuple[int, int] = (0, 1),
        **reading: Any,
    ) -> Counts:
        """Write the records with their scores added, to a file or to a folder with one for each shard.

        In a folder, `resume` skips finished shards, and a `part` of (i, n) does every nth from the ith.
        """
        how, added = Reading(**reading), ScoreFields(prefix, per_token, not unnormalised)

        def work(source: Source) -> Iterator[Answer]:
            return map(added.answer, self.scored_blocks(source, how, unnormalised=unnormalised))

        return self._write(work, data, output, added.fields, resume, part, (added, how))

    def filter(
        self,
        data: Data,
        output: PathLike,
        *,
        keep_fraction: float | None = None,
        max_perplexity: float | None = None,
        min_perplexity: float | None = None,
        valid: Data | None = None,
        annotate: bool = False,
        prefix: str = "",
        resume: bool = False,
        part: tuple[int, int] = (0, 1),
        **reading: Any,
    ) -> Counts:
        """Write the records that `verdicts` keeps. With `annotate`, their scores are added as that does."""
        how, added = Reading(**reading), ScoreFields(prefix) if annotate else None
        rule = filter_rule(self, FilterSettings(keep_fraction, max_perplexity, min_perplexity), valid, how)

        def work(source: Source) -> Iterator[Answer]:
            return (rule.answer(scored, added) for scored in self.scored_blocks(source, how))

        fields = added.fields if added else ()
        inputs = paths_in(cast(Path, valid)) if names_files(valid) else ()
        return self._write(work, data, output, fields, resume, part, (rule.limits, added, how), inputs)

    def verdicts(
        self,
        texts: Data,
        *,
        keep_fraction: float | None = None,
        max_perplexity: float | None = None,
        min_perplexity: float | None = None,
        valid: Data | None = None,
        **reading: Any,
    ) -> Iterator[Verdict]:
        """For each record, "kept" or the reason to drop it.

        With no bound, it keeps a share `keep_fraction`, up to 97%, of text like the model's held-out records.
        `valid` is clean text that the model has not seen, to take their place.
        """
        how = Reading(**reading)
        rule = filter_rule(self, FilterSettings(keep_fraction, max_perplexity, min_perplexity), valid, how)
        return (VERDICTS[i] for scored in self.scored_blocks(texts, how) for i in rule(scored).tolist())

    def scored_blocks(
        self, texts: Data, reading: Reading, bos: bool = True, eos: bool = True, unnormalised: bool = False
    ) -> Iterator[ScoredBlock]:
        """The scores as arrays, for a few thousand records at a time."""
        self.warm_up()
        scorer = self.block_scorer(bos, eos, reading.document, unnormalised)
        blocks = read_records(texts, reading, scale=scorer.token_scorer.block_scale)
        return (scored for [scored] in score_blocks([scorer], blocks))

    def block_scorer(
        self, bos: bool = True, eos: bool = True, document: bool = False, unnormalised: bool = False
    ) -> BlockScorer:
        """A scorer for the blocks of one text."""
        if document and not self.reach:
            raise SettingError(
                "this model reads each sentence by itself; leave out --document, or train a model with it"
            )
        scorer = self.unnormalised() if unnormalised else self
        return BlockScorer(self.tokenizer, self.vocabulary, self.spelling, scorer, bos, eos, document)

    def log_probs(self, texts: Data, bos: bool = True, eos: bool = True, **reading: Any) -> list[float]:
        """The log probability of each text."""
        return [score.log_prob for score in self.scores(texts, bos, eos, **reading)]

    def log_prob(self, text: str, bos: bool = True, eos: bool = True) -> float:
        """The log probability of one sentence, or of a document with one on each line."""
        self.warm_up()
        if "\n" in _checked(text):
            return self.log_probs([text], bos, eos)[0]
        sentence = encode([text], self.tokenizer, self.vocabulary)
        total = math.fsum(self.token_log_probs(sentence.tokens, bos)[: None if eos else -1].tolist())
        if self.spelling is not None and sentence.unseen_text:
            total += float(self.spelling.log_probs_of_text(sentence.unseen_text).sum())
        return total

    def next_words(self, text: str = "", k: int = 5) -> list[NextWord]:
        """The k likeliest tokens after the start of a sentence, `</s>` and `<unk>` among them."""
        self.warm_up()
        if k < 1:
            raise SettingError(f"k must be at least 1, not {k}")
        words = self.vocabulary.words
        numbers, probabilities = self._likeliest(self._prefix(text), min(operator.index(k), len(words)))
        return [NextWord(words[i], p) for i, p in zip(numbers, probabilities, strict=True)]

    def generate(self, prompt: str = "", **settings: Any) -> str:
        """A sentence that begins with `prompt`. `<unk>` is never drawn.

        `settings` are `temperature`, `top_k`, `top_p`, `max_tokens` and `seed`.
        """
        return next(self.sentences(prompt, 1, **settings))

    def sentences(self, prompt: str = "", count: int | None = None, **settings: Any) -> Iterator[str]:
        """A stream of `count` sentences, or an endless one. It is faster than as many calls of `generate`."""
        self.warm_up()
        if count is not None and count < 0:
            raise SettingError(f"count must be at least 0, not {count}")
        chosen, start = GenerationSettings.from_mapping(settings), self._prefix(prompt)
        words, prefix = self.vocabulary.words, self.vocabulary.numbers(start).tolist()
        return (
            self.tokenizer.join([*start, *(words[token] for token in tokens)])
            for tokens in continuations(self._draw_next, len(words), prefix, count, chosen)
        )

    def _exercise(self) -> None:
        # These calls reach every host kernel, and run a net on only a few rows.
        scored = list(self.scored_blocks([UNSEEN_WORD] * 200, Reading()))
        Calibration.of(scored, self.tokenizer, np.zeros(len(self.vocabulary), np.float32))
        list(self.sentences(f"{UNSEEN_WORD} " * 2, 1, max_tokens=0, seed=0))
        if self.backend is not None and not self.backend.implements("projection_log_probs"):
            return  # It has no kernels to choose between, and may be slow.
        for words in 0, 20, 200:
            self.log_prob(f"{UNSEEN_WORD} " * words)
        for k in 1, 200:
            self.next_words(k=k)
        for temperature in 1, 2:
            list(self.sentences(count=8, max_tokens=0, seed=0, temperature=temperature))

    def _likeliest(self, prefix: list[str], k: int) -> tuple[list[int], list[float]]:
        """The numbers and the probabilities of the k likeliest words after `prefix`."""
        log_probs = self.next_log_probs(self.vocabulary.numbers(prefix))
        best = highest(log_probs, k)
        return best.tolist(), np.exp(np.minimum(log_probs[best], 0)).tolist()

    def _draw_next(
        self, prefixes: Prefixes, generators: Sequence[np.random.Generator], settings: GenerationSettings
    ) -> list[int]:
        """A next word for each prefix, drawn with that prefix's generator."""
        rows = self._sampling_weights(prefixes, settings.weights_temperature)
        return [draw(row, settings, own.random()) for row, own in zip(rows, generators, strict=True)]

    def _sampling_weights(self, prefixes: Prefixes, temperature: float) -> NDArray[np.floating]:
        """(prefixes, words) unnormalised probabilities of the next word, with 0 for `<unk>`."""
        rows = np.array([self.next_log_probs(np.array(prefix, np.int64)) for prefix in prefixes], np.float32)
        rows[:, UNKNOWN] = -np.inf
        rows -= rows.max(1, keepdims=True)
        rows /= temperature
        return np.exp(rows, out=rows)

    def _prefix(self, text: str) -> list[str]:
        has_space = _checked(text)[-1:].isspace() and self.tokenizer.kind == "chars"
        # The tokenizer strips a final space, so add a letter after it and then drop that letter.
        return self.tokenizer.split(f"{text}x")[:-1] if has_space else self.tokenizer.split(text)


def _checked(text: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"the text must be a str, not {type(text).__name__}")
    return text
