"""Draws words from a two-level softmax, mostly without working out the whole distribution."""

from collections.abc import Sequence

import numpy as np

from nncore.lm.generation import GenerationSettings, Prefixes, draw
from nncore.lm.neural.inference import MAX_K, Inference
from nncore.text.vocabulary import UNKNOWN

TRIES = 12
"""So many tries at rejection sampling cost about as much as the whole distribution."""


def quick_draws(
    inference: Inference,
    prefixes: Prefixes,
    generators: Sequence[np.random.Generator],
    settings: GenerationSettings,
) -> list[int]:
    """A word for each prefix, or `UNKNOWN` where one must be drawn from the whole distribution.

    Each word that is returned has the distribution that `settings` ask for, so both ways are exact.
    """
    k = 1 if settings.is_greedy else settings.top_k
    if k is not None and k < min(MAX_K, inference.words):
        return _among_likeliest(inference, prefixes, generators, settings, k)
    words = [UNKNOWN] * len(prefixes)
    for _ in range(TRIES if k is None and settings.temperature <= 1 else 0):
        waiting = [i for i, word in enumerate(words) if word == UNKNOWN]
        if not waiting:
            break
        fractions = [generators[i].random(2, np.float32) for i in waiting]
        drawn = inference.sample(
            [prefixes[i] for i in waiting], fractions, 1 / settings.temperature, settings.top_p
        )
        for i, word in zip(waiting, drawn, strict=True):
            words[i] = word
    return words


def _among_likeliest(
    inference: Inference,
    prefixes: Prefixes,
    generators: Sequence[np.random.Generator],
    settings: GenerationSettings,
    k: int,
) -> list[int]:
    probabilities, words = inference.likeliest(prefixes, k + 1)  # One may be `<unk>`.
    probabilities[words == UNKNOWN] = 0
    weights = (probabilities / probabilities.max(1, keepdims=True)) ** (1 / settings.weights_temperature)
    return [
        int(own[draw(row, settings, generator.random())])
        for own, row, generator in zip(words, weights, generators, strict=True)
    ]
