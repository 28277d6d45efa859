"""KenLM's Python interface over any nncore language model or ARPA file. Logs are to base 10, as there.

Write `from nncore.interop import kenlm`. For a library that imports KenLM itself, set
`sys.modules["kenlm"] = kenlm` before importing that library.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from nncore.errors import ModelFileError
from nncore.lm import incremental, model
from nncore.lm.count.trie import LN_10
from nncore.lm.results import perplexity

LoadMethod = IntEnum("LoadMethod", "LAZY POPULATE_OR_LAZY POPULATE_OR_READ READ PARALLEL_READ", start=0)
ARPALoadComplain = IntEnum("ARPALoadComplain", "ALL EXPENSIVE NONE", start=0)


@dataclass
class Config:
    """KenLM's loading options. None has an effect: a model is always read whole, and quietly."""

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL


class FullScoreReturn(NamedTuple):
    log_prob: float
    ngram_length: int
    oov: bool


@dataclass(order=True, unsafe_hash=True, slots=True)
class State:
    """A context, which the model's methods write into. A new one is the null context."""

    words: incremental.State = ()


class Model:
    """A language model, opened from an nncore model file or an ARPA file."""

    def __init__(self, path: str | bytes | os.PathLike[str], config: Config | None = None) -> None:
        """Raises OSError, as KenLM does, if the file holds no language model."""
        file = Path(os.fsdecode(path))
        self.path = os.fsencode(file.absolute())
        try:
            self._model = model.LanguageModel.load(file)
        except ModelFileError as error:
            raise OSError(str(error)) from error
        self._scorer = incremental.IncrementalScorer(self._model)

    @property
    def order(self) -> int:
        """For a neural model, one more than the words that it reads."""
        return self._scorer.order

    def score(self, sentence: str | bytes, bos: bool = True, eos: bool = True) -> float:
        """log₁₀ P(sentence `</s>` | `<s>`), or without either marker."""
        text = _text(sentence)
        if "s>" in text:  # KenLM scores a marker that is written out, and the tokenizer would drop it.
            return sum(score.log_prob for score in self.full_scores(text, bos, eos))
        return self._model.log_prob(text, bos, eos) / LN_10

    def perplexity(self, sentence: str | bytes) -> float:
        """Over the words between white space and `</s>`, whatever tokens the model makes of them."""
        return perplexity(self.score(sentence) * LN_10, len(_text(sentence).split()) + 1)

    def full_scores(
        self, sentence: str | bytes, bos: bool = True, eos: bool = True
    ) -> Iterator[FullScoreReturn]:
        """(log₁₀ probability, n-gram length, whether unknown) for each word between white space."""
        state = State(self._scorer.start(bos))
        for word in _text(sentence).split() + ["</s>"] * bool(eos):
            yield self.BaseFullScore(state, word, state)

    def BeginSentenceWrite(self, state: State) -> None:
        state.words = self._scorer.start()

    def NullContextWrite(self, state: State) -> None:
        state.words = self._scorer.start(bos=False)

    def BaseScore(self, in_state: State, word: str, out_state: State) -> float:
        """log₁₀ P(word | in_state). The context after the word is written to `out_state`."""
        return self.BaseFullScore(in_state, word, out_state).log_prob

    def BaseFullScore(self, in_state: State, word: str, out_state: State) -> FullScoreReturn:
        log_prob, out_state.words, ngram_length, oov = self._scorer.step_word(in_state.words, _text(word))
        return FullScoreReturn(log_prob / LN_10, ngram_length, oov)

    def __contains__(self, word: str | bytes) -> bool:
        tokens = self._scorer.tokens_of(_text(word))
        return all(token != "<unk>" and token in self._model.vocabulary for token in tokens)

    def __repr__(self) -> str:
        return f"<Model from {Path(os.fsdecode(self.path)).name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """By path, as in KenLM, so that a pool of workers is not sent the whole model with each task."""
        return type(self), (self.path,)


LanguageModel = Model
"""KenLM's older name for it."""


def _text(value: str | bytes) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if not isinstance(value, str):
        raise TypeError(f"the text must be str or bytes, not {type(value).__name__}")
    return value
