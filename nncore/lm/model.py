"""What every language model can do, given its probabilities for word numbers."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError, SettingError
from nncore.lm.generation import GenerationSettings, draw, likeliest
from nncore.lm.presets import Preset
from nncore.lm.results import Evaluation, NextWord, Score, perplexity
from nncore.model import Model
from nncore.registry import use_backend
from nncore.text.corpus import Sentences, encode
from nncore.text.reading import Text, name_of, read_blocks
from nncore.text.spelling import SpellingModel
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import END, UNKNOWN, Vocabulary
from nncore.training import ProgressCallback
from nncore_spec import Backend

if TYPE_CHECKING:
    from nncore.lm.neural import NeuralModel


class LanguageModel(Model):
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

    @staticmethod
    def train(
        corpus: Text,
        valid: Text | None = None,
        *,
        preset: Preset = "default",
        encoding: str = "utf-8",
        backend: str | Backend | None = None,
        progress: ProgressCallback | bool = False,
        **settings: Any,
    ) -> "NeuralModel":
        """Train a neural model on a `Path` or on lines.

        `settings` change the preset; `LanguageModelSettings` lists them. Without `valid`, some lines of
        the corpus are held out. `progress` is True for a progress bar, or a callback.
        """
        from nncore.lm.training import train

        with use_backend(backend):
            return train(corpus, valid, preset, settings, encoding, progress)

    @abstractmethod
    def token_log_probs(self, tokens: NDArray[np.int64], bos: bool = True) -> NDArray[np.floating]:
        """log P(token | the tokens before it in its sentence), for sentences that each end in `END`.

        Without `bos`, what came before each sentence is unknown, rather than `<s>`.
        """

    @abstractmethod
    def next_log_probs(self, prefix: NDArray[np.int64]) -> NDArray[np.floating]:
        """log P(word | `<s>` and the prefix) for every word of the vocabulary, as a new array."""

    def evaluate(self, corpus: Text, *, encoding: str = "utf-8") -> Evaluation:
        """The perplexity of a corpus, which is read as a stream."""
        total = of_unknown = of_spelling = 0.0
        tokens = oov = 0
        for lines in read_blocks(corpus, encoding):
            sentences = self._encode(lines)
            log_probs = self.token_log_probs(sentences.tokens).astype(np.float64)
            unknown = sentences.tokens == UNKNOWN
            total += float(log_probs.sum())
            of_unknown += float(log_probs[unknown].sum())
            of_spelling += float(self._spelling_log_probs(sentences).sum())
            tokens, oov = tokens + len(log_probs), oov + int(unknown.sum())
        if tokens == 0:
            raise InputError(f"{name_of(corpus)} has no lines to evaluate")
        return Evaluation(
            perplexity(total, tokens),
            perplexity(total - of_unknown, tokens - oov),
            perplexity(total + of_spelling, tokens),
            tokens,
            oov,
        )

    def scores(
        self, texts: Text, bos: bool = True, eos: bool = True, *, encoding: str = "utf-8"
    ) -> Iterator[Score]:
        """One score for each line, as a stream. `bos` and `eos` say whether lines begin and end sentences."""
        blocks = read_blocks(texts, encoding)
        return (score for lines in blocks for score in self._score_block(lines, bos, eos))

    def log_probs(self, texts: Text, bos: bool = True, eos: bool = True) -> list[float]:
        """The log probability of each text."""
        return [score.log_prob for score in self.scores(texts, bos, eos)]

    def log_prob(self, text: str, bos: bool = True, eos: bool = True) -> float:
        """The log probability of one sentence."""
        return self.log_probs([text], bos, eos)[0]

    def next_words(self, text: str = "", k: int = 5) -> list[NextWord]:
        """The k likeliest tokens after the start of a sentence, `</s>` and `<unk>` among them."""
        if k < 1:
            raise SettingError(f"k must be at least 1, not {k}")
        log_probs = self.next_log_probs(self.vocabulary.numbers(self._prefix(text)))
        best = likeliest(log_probs, k)
        probabilities = np.exp(np.minimum(log_probs[best], 0)).tolist()
        return [
            NextWord(self.vocabulary.words[i], p) for i, p in zip(best.tolist(), probabilities, strict=True)
        ]

    def generate(self, prompt: str = "", **settings: Any) -> str:
        """A sentence that begins with `prompt`. `<unk>` is never drawn.

        `settings` are `temperature`, `top_k`, `top_p`, `max_tokens` and `seed`.
        """
        return next(self.sentences(prompt, **settings))

    def sentences(self, prompt: str = "", **settings: Any) -> Iterator[str]:
        """As many sentences as are asked for, each made as by `generate`."""
        chosen = GenerationSettings.from_mapping(settings)
        generator, start = np.random.default_rng(chosen.seed), self._prefix(prompt)
        while True:
            words, tokens = list(start), self.vocabulary.numbers(start)
            for _ in range(chosen.max_tokens):
                log_probs = self.next_log_probs(tokens)
                log_probs[UNKNOWN] = -np.inf
                if (token := draw(log_probs, chosen, generator)) == END:
                    break
                words.append(self.vocabulary.words[token])
                tokens = np.append(tokens, token)
            yield self.tokenizer.join(words)

    def _prefix(self, text: str) -> list[str]:
        if not isinstance(text, str):
            raise TypeError(f"the text must be a str, not {type(text).__name__}")
        # A last letter keeps a final space from being dropped, where spaces are tokens.
        return self.tokenizer.split(f"{text}x")[:-1] if text[-1:].isspace() else self.tokenizer.split(text)

    def _encode(self, lines: Iterable[str]) -> Sentences:
        return encode(lines, self.tokenizer, self.vocabulary)

    def _spelling_log_probs(self, sentences: Sentences) -> NDArray[np.float64]:
        log_probs = np.zeros(len(sentences.tokens))
        if self.spelling is not None:
            positions, words = sentences.unseen()
            log_probs[positions] = self.spelling.log_probs(words)
        return log_probs

    def _score_block(self, lines: list[str], bos: bool, eos: bool) -> Iterator[Score]:
        sentences = self._encode(lines)
        log_probs = self.token_log_probs(sentences.tokens, bos) + self._spelling_log_probs(sentences)
        ends = sentences.ends
        starts = np.concatenate([[0], ends[:-1] + 1])
        if not eos:
            log_probs[ends] = 0
        return map(
            Score,
            np.add.reduceat(log_probs, starts).tolist(),
            (ends - starts + eos).tolist(),
            np.add.reduceat(sentences.tokens == UNKNOWN, starts, dtype=np.int64).tolist(),
        )
