"""KenLM's Python interface over any nncore language model or ARPA file. Logs are to base 10, as there.

Write `from nncore.interop import kenlm`. For a library that imports KenLM itself, set
`sys.modules["kenlm"] = kenlm` before importing that library.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import total_ordering
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

from nncore.errors import ModelFileError
from nncore.lm import incremental, model
from nncore.lm.count.model import CountModel
from nncore.lm.count.suffixes import with_suffixes
from nncore.lm.count.trie import LN_10
from nncore.lm.count.trie_kernels import ABSENT
from nncore.lm.results import perplexity
from nncore.text.vocabulary import UNKNOWN
from nncore.text.word_table import OPENING
from nncore_jit.threads import shared_property

CACHED_WORDS = 1 << 18

Result = TypeVar("Result")
Context: TypeAlias = int | incremental.DecoderState
"""A node of a count model's trie, or the last words for any other model. `ABSENT` is the null context."""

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


@total_ordering
@dataclass(init=False, unsafe_hash=True)
class State:
    """A context, which the model's methods write into. A new one is the null context."""

    context: Context = ABSENT

    def __copy__(self) -> "State":
        twin = State()
        twin.context = self.context
        return twin

    def __lt__(self, other: "State") -> bool:
        """The order means nothing, as in KenLM, but lets a decoder sort its hypotheses."""
        return repr(self) < repr(other)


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
        if isinstance(self._model, CountModel):
            self._model.spelling = None  # KenLM charges an unseen word nothing for its spelling.
        self._scorer = incremental.IncrementalScorer(self._model)
        self._known = _Cache(self._is_known)
        self._words: _Cache[Any] = _Cache(_text)
        """Each word as `_step` takes it."""
        self._step: Callable[[Any, Any], tuple[float, Context, int, bool]] = self._step_word
        if isinstance(self._model, CountModel) and self._model.tokenizer.kind == "whitespace":
            self._words, self._step = _Cache(self._number), self._first_step

    @property
    def order(self) -> int:
        """For a neural model, one more than the words that it reads."""
        return self._scorer.order

    def score(self, sentence: str | bytes, bos: bool = True, eos: bool = True) -> float:
        """log₁₀ P(sentence `</s>` | `<s>`), or without either marker."""
        text = sentence if type(sentence) is str else _text(sentence)
        # KenLM scores a marker that is written out, and the tokenizer would drop it.
        if ">" in text and "s>" in text:
            return sum(score[0] for score in self.full_scores(text, bos, eos))
        return self._model.log_prob(text.replace("\n", " "), bos, eos) / LN_10

    def perplexity(self, sentence: str | bytes) -> float:
        """Over the words between white space and `</s>`, whatever tokens the model makes of them."""
        return perplexity(self.score(sentence) * LN_10, len(_text(sentence).split()) + 1)

    def full_scores(
        self, sentence: str | bytes, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """(log₁₀ probability, n-gram length, whether unknown) for each word between white space."""
        context, step, words = self._start if bos else ABSENT, self._step, self._words
        for word in _text(sentence).split() + ["</s>"] * bool(eos):
            log_prob, context, length, oov = step(context, words[word])
            yield log_prob, length, oov

    def BeginSentenceWrite(self, state: State) -> None:
        state.context = self._start

    def NullContextWrite(self, state: State) -> None:
        state.context = ABSENT

    def BaseScore(self, in_state: State, word: str, out_state: State) -> float:
        """log₁₀ P(word | in_state). The context after the word is written to `out_state`."""
        log_prob, out_state.context, _, _ = self._step(in_state.context, self._words[word])
        return log_prob

    def BaseFullScore(self, in_state: State, word: str, out_state: State) -> FullScoreReturn:
        log_prob, out_state.context, length, oov = self._step(in_state.context, self._words[word])
        return tuple.__new__(FullScoreReturn, (log_prob, length, oov))  # Twice as quick as the class.

    def __contains__(self, word: str | bytes) -> bool:
        return self._known[word]

    def __repr__(self) -> str:
        return f"<Model from {Path(os.fsdecode(self.path)).name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """By path, as in KenLM, so that a pool of workers is not sent the whole model with each task."""
        return type(self), (self.path,)

    @shared_property
    def _start(self) -> Context:
        return self._step(ABSENT, self._words["<s>"])[1]

    def _step_word(self, context: Any, word: str) -> tuple[float, Context, int, bool]:
        is_null = context == ABSENT
        log_prob, state, length, oov = self._scorer.step_word(() if is_null else context, word, first=is_null)
        return log_prob / LN_10, state, length, oov

    def _first_step(self, context: int, word: int) -> tuple[float, Context, int, bool]:
        """Replace itself by `Trie.advance`, whose tables are built late, as `score` needs none of them."""
        assert isinstance(self._model, CountModel)
        self._step = with_suffixes(self._model.trie, self._model.vocabulary).advance
        return self._step(context, word)

    def _is_known(self, word: str | bytes) -> bool:
        tokens = self._scorer.tokens_of(_text(word))
        return all(token != "<unk>" and token in self._model.vocabulary for token in tokens)

    def _number(self, word: str | bytes) -> int:
        tokens = self._scorer.tokens_of(_text(word))
        if tokens == ["<s>"]:
            return OPENING
        return self._model.vocabulary.number(tokens[0]) if len(tokens) == 1 else UNKNOWN


LanguageModel = Model
"""KenLM's older name for it."""


class _Cache(dict[str | bytes, Result]):
    """A function's results for recent words. A hit takes half the time of one in `lru_cache`."""

    def __init__(self, function: Callable[[str | bytes], Result]) -> None:
        self._function = function

    def __missing__(self, word: str | bytes) -> Result:
        if len(self) >= CACHED_WORDS:
            self.clear()
        result = self[word] = self._function(word)
        return result


def _text(value: str | bytes) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if not isinstance(value, str):
        raise TypeError(f"the text must be str or bytes, not {type(value).__name__}")
    return value
