"""Choosing words from a next-word distribution."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nncore.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class GenerationSettings(Settings):
    temperature: float = setting(
        1.0, "Below 1 favours likely words; 0 always takes the likeliest.", at_least=0
    )
    top_k: int | None = setting(None, "Choose among this many likeliest words.", at_least=1)
    top_p: float = setting(
        1.0, "Choose among the likeliest words that hold this much probability.", above=0, at_most=1
    )
    max_tokens: int = setting(100, "Stop after this many tokens, if the sentence has not ended.", at_least=0)
    seed: int | None = setting(None, "The same seed gives the same text.", at_least=0)


def likeliest(scores: NDArray[np.floating], k: int) -> NDArray[np.intp]:
    """The indices of the k highest scores, highest first. Of equal scores, the earlier comes first."""
    cut = max(0, len(scores) - k)
    candidates = np.flatnonzero(scores >= np.partition(scores, cut)[cut])
    return candidates[np.argsort(-scores[candidates], kind="stable")[:k]]


def draw(
    log_probs: NDArray[np.floating], settings: GenerationSettings, generator: np.random.Generator
) -> int:
    """One word's number. The temperature acts first, then top-k, then top-p."""
    if settings.temperature == 0:
        return int(log_probs.argmax())
    candidates = np.arange(len(log_probs))
    if settings.top_k or settings.top_p < 1:
        candidates = likeliest(log_probs, settings.top_k or len(log_probs))
    with np.errstate(over="ignore"):
        shifted = (log_probs[candidates].astype(np.float64) - log_probs.max()) / settings.temperature
    running = np.exp(shifted).cumsum()
    kept = running[np.searchsorted(running, settings.top_p * running[-1])]
    return int(candidates[np.searchsorted(running, generator.random() * kept, side="right")])
