"""A weighted average of the next-word probabilities of several language models."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore.errors import InputError, SettingError
from nncore.io.blocks import Reading, read_records
from nncore.io.model_file import Contents, section
from nncore.io.sources import Data, name_of
from nncore.lm.filtering.calibration import MAX_CHARACTERS
from nncore.lm.model import LanguageModel, Predictor
from nncore.lm.results import perplexity
from nncore.model import restore
from nncore.text.corpus import first_blocks
from nncore.text.spelling import SpellingModel
from nncore.text.vectors import Vectors
from nncore.text.vocabulary import SPECIAL_WORDS, UNKNOWN, Vocabulary

MAX_FITTING_ROUNDS = 1000
FITTING_TOLERANCE = 1e-6
"""Fitting stops when no weight moves by more than this."""


class Part(NamedTuple):
    """One model of a mixture. Both arrays have an entry for each word of the mixture."""

    model: LanguageModel
    numbers: NDArray[np.int64]
    """The word's number in this model."""
    log_shares: NDArray[np.float64]
    """The log of the model's weight. For a word that it lacks, plus the log of its share of P(`<unk>`)."""


class MixedModel(LanguageModel):
    """P(word | context) = Σᵢ weightᵢ · Pᵢ(word | context), over every word that any of the models knows.

    A model that lacks a word gives it P(`<unk>`) times the probability of its spelling, and keeps the rest
    for `<unk>`. So the probabilities sum to 1 whatever the vocabularies are.

    >>> from nncore.lm.count.model import CountModel
    >>> cats, dogs = CountModel.estimate(["the cat sat"] * 9), CountModel.estimate(["a dog ran"] * 9)
    >>> mixed = MixedModel.fit([cats, dogs], ["the cat sat"] * 3 + ["a dog ran"])
    >>> [round(weight, 1) for weight in mixed.weights]
    [0.8, 0.2]
    """

    kind = "mixed-lm"

    def __init__(self, models: Sequence[LanguageModel], weights: ArrayLike | None = None) -> None:
        """`weights` are scaled to sum to 1, and are equal by default."""
        if len(models) < 2 or not all(isinstance(model, LanguageModel) for model in models):
            raise SettingError("a mixture needs two or more language models")
        if any(model.tokenizer != models[0].tokenizer for model in models):
            raise SettingError(
                "the models split text differently; give them the same tokenizer and lowercase settings"
            )
        self.models = tuple(models)
        self.backend = next(filter(None, (model.backend for model in models)), None)
        self.weights = _scaled(np.ones(len(models)) if weights is None else weights, len(models))
        self.tokenizer, self.reach = models[0].tokenizer, max(model.reach for model in models)
        self.scores_on_host = all(model.scores_on_host for model in models)
        words = list(dict.fromkeys(word for model in models for word in model.vocabulary))
        self.vocabulary = Vocabulary(words[len(SPECIAL_WORDS) :])
        self.spelling = next((model.spelling for model in models if model.spelling is not None), None)
        self.parts = [self._part(*pair) for pair in zip(models, self.weights, strict=True) if pair[1]]
        """The models that have any weight."""
        self.validation_perplexity: float | None = None

    @classmethod
    def fit(cls, models: Sequence[LanguageModel], valid: Data, **reading: Any) -> Self:
        """The mixture whose weights make `valid` likeliest. No model should have been trained on that text.

        `reading` is as in `evaluate`.
        """
        how, by_model = Reading(**reading), []
        cls(models)  # Refuses models that do not go together, before any text is read.
        blocks = list(read_records(valid, how))
        for weights in np.eye(len(models)):
            scorer = cls(models, weights).block_scorer(document=how.document)
            scored = [scorer.score(block) for block in blocks]
            if not any((one.sentences.tokens >= len(SPECIAL_WORDS)).any() for one in scored):
                raise InputError(f"{name_of(valid)} has no known words to fit the weights on")
            by_model.append(
                np.concatenate(
                    [np.delete(one.class_log_probs, one.bounds[one.block.skipped]) for one in scored]
                )
            )
        log_probs = np.array(by_model)
        mixture = cls(models, likeliest_weights(log_probs))
        mixed = log_sum(
            row + math.log(weight) for row, weight in zip(log_probs, mixture.weights, strict=True) if weight
        )
        mixture.validation_perplexity = perplexity(float(mixed.sum()), len(mixed))
        mixture.calibration = mixture.calibration_on(first_blocks(iter(blocks), MAX_CHARACTERS))
        return mixture

    def token_log_probs(self, tokens: NDArray[np.int64], bos: bool = True) -> NDArray[np.floating]:
        return log_sum(
            model.token_log_probs(numbers[tokens], bos) + log_shares[tokens]
            for model, numbers, log_shares in self.parts
        )

    def block_log_probs(
        self, tokens: NDArray[np.int64], starts: NDArray[np.intp] | None, bos: bool = True
    ) -> NDArray[np.floating]:
        return log_sum(
            model.block_log_probs(numbers[tokens], starts, bos) + log_shares[tokens]
            for model, numbers, log_shares in self.parts
        )

    def next_log_probs(self, prefix: NDArray[np.int64]) -> NDArray[np.floating]:
        rows = [
            model.next_log_probs(numbers[prefix])[numbers] + shares for model, numbers, shares in self.parts
        ]
        # This is `log_sum`, several times faster, as NumPy vectorises `exp` and `log` for float32.
        top = np.max(rows, axis=0, initial=np.finfo(np.float32).min)
        with np.errstate(divide="ignore"):
            return np.asarray(top + np.log(np.exp(rows - top, dtype=np.float32).sum(0)))

    def predictor(self) -> Predictor:
        predictors = [part.model.predictor() for part in self.parts]
        numbers = [part.numbers.tolist() for part in self.parts]

        def predict(context: tuple[int, ...], word: int) -> tuple[float, int, int]:
            log_probs, lengths, needed = zip(
                *(
                    predictor.predict(tuple([own[earlier] for earlier in context]), own[word])
                    for predictor, own in zip(predictors, numbers, strict=True)
                ),
                strict=True,
            )
            shared = [
                value + part.log_shares[word] for value, part in zip(log_probs, self.parts, strict=True)
            ]
            return float(log_sum(shared)), max(lengths), max(needed)

        return Predictor(max(predictor.order for predictor in predictors), predict)

    def word_vectors(self) -> Vectors:
        """Those of the first neural model."""
        for model in self.models:
            if hasattr(model, "word_vectors") and not isinstance(model, MixedModel):
                vectors: Vectors = model.word_vectors()
                return vectors
        raise SettingError("a mixture with no neural model has no word vectors")

    def _kernel_facts(self) -> object:
        return [part.model._kernel_facts() for part in self.parts]

    def describe(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "vocabulary": len(self.vocabulary),
            "weights": list(self.weights),
            "validation_perplexity": self.validation_perplexity,
            "held_out": self.calibration and self.calibration.describe(),
            "parts": {str(i): model.describe() for i, model in enumerate(self.models, 1)},
        }

    def _contents(self) -> Contents:
        parts = [model.contents() for model in self.models]
        header = {
            "weights": list(self.weights),
            "validation_perplexity": self.validation_perplexity,
            "parts": [{"kind": part.kind, "header": part.header} for part in parts],
        }
        arrays: dict[str, NDArray[Any]] = {}
        for i, part in enumerate(parts):
            arrays |= section(f"parts.{i}", part.arrays)
        return Contents(self.kind, header, arrays)

    @classmethod
    def _from_contents(cls, contents: Contents) -> Self:
        models: list[Any] = [
            restore(part["kind"], part["header"], contents.section(f"parts.{i}"))
            for i, part in enumerate(contents.header["parts"])
        ]
        mixture = cls(models, contents.header["weights"])
        stored = contents.header["validation_perplexity"]
        mixture.validation_perplexity = None if stored is None else float(stored)
        return mixture

    def _part(self, model: LanguageModel, weight: float) -> Part:
        words = self.vocabulary.words
        numbers, log_shares = model.vocabulary.numbers(words), np.zeros(len(words))
        if lacking := np.flatnonzero(numbers == UNKNOWN)[1:].tolist():
            spelling = model.spelling or self.spelling or SpellingModel.estimate(words[len(SPECIAL_WORDS) :])
            log_shares[lacking] = spelling.log_probs([words[i] for i in lacking])
            log_shares[UNKNOWN] = np.log1p(-np.exp(log_shares[lacking]).sum())
        return Part(model, numbers, log_shares + math.log(weight))


def log_sum(log_probs: Iterable[Any]) -> NDArray[np.float64]:
    """The log of a sum of probabilities, from their logs."""
    return reduce(np.logaddexp, log_probs)  # type: ignore[no-any-return]


def _scaled(weights: ArrayLike, count: int) -> tuple[float, ...]:
    given = np.asarray(weights, np.float64)
    if given.shape != (count,):
        raise SettingError(f"{count} models need {count} weights, not {given.size}")
    if not (given.min() >= 0 and 0 < given.sum() < np.inf):
        raise SettingError(f"the weights must be finite, at least 0 and not all 0, not {given.tolist()}")
    return tuple((given / given.sum()).tolist())


def likeliest_weights(log_probs: NDArray[np.floating]) -> NDArray[np.float64]:
    """(models,) weights for (models, tokens) log probabilities, by EM. The likelihood is concave.

    >>> likeliest_weights(np.log([[0.5, 0.5, 0.5, 1e-9], [1e-9, 1e-9, 1e-9, 0.5]])).round(3).tolist()
    [0.75, 0.25]
    """
    probs = np.exp(log_probs - log_probs.max(axis=0), dtype=np.float64)
    weights = np.full(len(probs), 1 / len(probs))
    for _ in range(MAX_FITTING_ROUNDS):
        earlier, weights = weights, weights * (probs / (weights @ probs)).mean(axis=1)
        if np.abs(weights - earlier).max() < FITTING_TOLERANCE:
            break
    return weights
