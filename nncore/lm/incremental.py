"""Scores text one token at a time from a small state, as a decoder needs."""

from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from nncore.lm.model import LanguageModel
from nncore.text.vocabulary import END, START, UNKNOWN

DecoderState: TypeAlias = tuple[int, ...]
"""The numbers of the last words that still matter. Hypotheses with equal states have equal futures."""

CACHED_WORDS = 1 << 16


class ScoredToken(NamedTuple):
    """What `IncrementalScorer.step` returns."""

    log_prob: float
    """It includes the spelling of an unseen word, as `LanguageModel.log_prob` does."""
    state: DecoderState
    ngram_length: int
    """How many tokens the probability rests on, this one included."""
    oov: bool


class IncrementalScorer:
    """The steps through a sentence and its `</s>` add up to `model.log_prob`. Threads may share a scorer.

    >>> from nncore import CountModel
    >>> scorer = IncrementalScorer(model := CountModel.estimate(["the cat sat", "the dog ran"]))
    >>> first = scorer.step(scorer.start(), "the")
    >>> second = scorer.step(first.state, "cat")
    >>> total = first.log_prob + second.log_prob + scorer.end(second.state).log_prob
    >>> abs(total - model.log_prob("the cat")) < 1e-5
    True
    """

    def __init__(self, model: LanguageModel) -> None:
        if not isinstance(model, LanguageModel):
            raise TypeError(f"incremental scoring needs a language model, not {type(model).__name__}")
        self.model, predictor = model, model.predictor()
        self.order = predictor.order
        """The most tokens that a probability can rest on. A state is shorter than this, or one token."""
        self._predict = predictor.predict
        self._look_up = lru_cache(CACHED_WORDS)(self._number_and_spelling)

    def __reduce__(self) -> tuple[Any, ...]:
        return IncrementalScorer, (self.model,)

    def start(self, bos: bool = True) -> DecoderState:
        """The state after `<s>`, or without `bos` the state in which nothing is known of earlier words."""
        return (START,) if bos else ()

    def step(self, state: DecoderState, token: str) -> ScoredToken:
        """Score one token, as the model's tokenizer would give it. `<s>` starts afresh and costs nothing."""
        if token == "<s>":
            return ScoredToken(0.0, self.start(), 1, False)
        number, spelling = self._look_up(token)
        log_prob, length, needed = self._predict(state, number)
        if number == END and not state:
            state = (UNKNOWN,)  # `</s>` has the number of `<s>`, and alone would read as a document's start.
        following = (*state, number)[-needed:] if needed else ()
        return ScoredToken(log_prob + spelling, following, length, number == UNKNOWN)

    def end(self, state: DecoderState) -> ScoredToken:
        """Score `</s>`. The new state starts the next sentence, of the same document if there is one."""
        return self.step(state, "</s>")

    def step_word(self, state: DecoderState, word: str, first: bool = False) -> ScoredToken:
        """Score a word of raw text, which the model's tokenizer may change or split into several tokens.

        A model of characters scores the space before it too, unless it follows `<s>` or is `first`.
        """
        log_prob, length, oov = 0.0, 0, False
        for token in self.tokens_of(word, first or state[-1:] == (START,)):
            token_log_prob, state, length, is_oov = self.step(state, token)
            log_prob, oov = log_prob + token_log_prob, oov or is_oov
        return ScoredToken(log_prob, state, length, oov)

    def tokens_of(self, word: str, first: bool = True) -> list[str]:
        """The tokens of a word. Unless it is the `first` of its sentence, a token for the space may lead."""
        tokenizer = self.model.tokenizer
        if word in ("<s>", "</s>"):
            return [word]
        if first or tokenizer.kind != "chars":
            return tokenizer.split(word) or ["<unk>"]
        return tokenizer.split(f"x {word}")[1:] or ["<unk>"]

    def _number_and_spelling(self, token: str) -> tuple[int, float]:
        if not isinstance(token, str):
            raise TypeError(f"a token must be a str, not {type(token).__name__}")
        self.model.warm_up()
        vocabulary, spelling = self.model.vocabulary, self.model.spelling
        if token in vocabulary or spelling is None:
            return int(vocabulary.numbers([token])[0]), 0.0
        return UNKNOWN, float(spelling.log_probs([token]).sum())
