"""Choosing words from a next-word distribution."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.settings import Settings, setting
from nncore.text.vocabulary import END
from nncore_jit.host import kernel

MIN_TEMPERATURE = 1e-6
"""A lower temperature counts as 0."""
MAX_SENTENCES, MAX_WEIGHTS = 64, 1 << 21
"""How many sentences are made side by side, and how many numbers their distributions may hold."""

Prefixes: TypeAlias = Sequence[Sequence[int]]


@dataclass(frozen=True, kw_only=True)
class GenerationSettings(Settings):
    temperature: float = setting(
        1.0, "Below 1 favours likely words; 0 always takes the likeliest.", at_least=0, at_most=1_000_000
    )
    top_k: int | None = setting(None, "Choose among this many likeliest words.", at_least=1)
    top_p: float = setting(
        1.0, "Choose among the likeliest words that hold this much probability.", above=0, at_most=1
    )
    max_tokens: int = setting(100, "Stop after this many tokens, if the sentence has not ended.", at_least=0)
    seed: int | None = setting(None, "The same seed gives the same text.", at_least=0)

    @property
    def is_greedy(self) -> bool:
        return self.temperature < MIN_TEMPERATURE

    @property
    def weights_temperature(self) -> float:
        """The temperature of the weights that `draw` takes."""
        return 1.0 if self.is_greedy else self.temperature


@dataclass
class _Sentence:
    tokens: list[int]
    generator: np.random.Generator
    """Its own, so that its draws do not depend on which others are made beside it."""
    is_finished: bool = False


def continuations(
    draw_next: Callable[[Prefixes, Sequence[np.random.Generator], GenerationSettings], list[int]],
    words: int,
    prefix: Sequence[int],
    count: int | None,
    settings: GenerationSettings,
) -> Iterator[list[int]]:
    """Draw `count` continuations of `prefix`, each without its `</s>`. `words` is the vocabulary's size.

    A net is faster on a batch, so sentences are made side by side, and a new one takes the place of each
    that ends.
    """
    seeds, longest = np.random.SeedSequence(settings.seed), len(prefix) + settings.max_tokens
    batch = max(1, min(MAX_SENTENCES, MAX_WEIGHTS // words))
    turns = itertools.count() if count is None else range(count)
    unstarted = (_Sentence(list(prefix), np.random.default_rng(seeds.spawn(1)[0])) for _ in turns)
    in_order: deque[_Sentence] = deque()
    growing: list[_Sentence] = []
    while started := [*growing, *itertools.islice(unstarted, batch - len(growing))]:
        in_order += started[len(growing) :]
        tokens = draw_next([each.tokens for each in started], [each.generator for each in started], settings)
        for sentence, token in zip(started, tokens, strict=True):
            sentence.is_finished = token == END or len(sentence.tokens) == longest
            if not sentence.is_finished:
                sentence.tokens.append(token)
        growing = [sentence for sentence in started if not sentence.is_finished]
        while in_order and in_order[0].is_finished:
            yield in_order.popleft().tokens[len(prefix) :]


def draw(weights: NDArray[np.floating], settings: GenerationSettings, fraction: float) -> int:
    """Sample from (words,) `weights`, after top-k and then top-p. `fraction` is uniform from 0 to 1."""
    if settings.is_greedy:
        return int(weights.argmax())
    if settings.top_k is None and settings.top_p == 1:
        return _quantile(weights, fraction)
    # A rank is drawn and then its word is found, since sorting values is far faster than sorting words.
    descending = np.sort(weights)[::-1][: settings.top_k].copy()
    kept = descending[: _quantile(descending, settings.top_p) + 1]
    rank = _quantile(kept, fraction)
    return int(np.flatnonzero(weights == kept[rank])[rank - np.count_nonzero(kept > kept[rank])])


@kernel(reorder=True)
def _quantile(weights: NDArray[np.floating], fraction: float) -> int:
    """The first index with a positive weight at which the cumulative sum reaches `fraction` of the total."""
    total = 0.0
    for i in range(len(weights)):
        total += weights[i]
    rest, index = fraction * total, 0
    for i in range(len(weights)):
        if weights[i] > 0:
            rest, index = rest - weights[i], i
            if rest <= 0:
                break
    return index
