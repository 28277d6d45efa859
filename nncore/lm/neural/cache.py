"""A cache model (Kuhn and De Mori), which raises the probability of words that the text has used already.

P(word) = (P_net(word) + the weights of its occurrences) / (1 + the weights of all occurrences)

An occurrence weighs fading(distance) · rarity(word) · (λ₁ + rarity(last word) · (λ₂·m₂ + λ₃·m₃)), where m₂ is
1 if it follows the same word as the one to be predicted does, and m₃ if it follows the same two. `<unk>` and
`</s>` have a rarity of 0, and match nothing. Like a count model, it works on the host.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.lm import tuning
from nncore.text.array_types import Integers
from nncore.text.hashing import GOLDEN
from nncore.text.key_table import ABSENT, find_slot
from nncore.text.vocabulary import END, SPECIAL_WORDS
from nncore_jit.host import kernel
from nncore_spec.scoring_layers import Boosts

Floats = NDArray[np.float32]

MATCHED = 2
"""How many words before an occurrence are compared."""
FIRST_WORD, NO_WORD = len(SPECIAL_WORDS), -2


class Cache(NamedTuple):
    """Threads may share it."""

    weights: Floats
    """λ₁, λ₂ and λ₃."""
    rarities: Floats
    """(words,)"""
    fading: Floats
    """(size,) for each place in the cache, oldest first."""

    @property
    def reach(self) -> int:
        """How many earlier tokens can change a probability."""
        return len(self.fading) + MATCHED

    def mixed_in(self, log_probs: NDArray[np.floating], tokens: Integers, boundary: int = NO_WORD) -> Floats:
        """The model's log probabilities of the last tokens, from the net's. `boundary` empties the cache."""
        out = np.empty(len(log_probs), np.float32)
        _mix(out, log_probs, *self._sums(tokens, boundary, len(out)))
        return out

    def boosts_after(self, prefixes: Sequence[Sequence[int]]) -> tuple[Boosts, Floats]:
        """What to add to the net's probabilities after each prefix, and their (prefixes,) sums then."""
        tokens, ends = [END] * MATCHED, []
        for prefix in prefixes:
            tokens += prefix[-self.reach :]
            ends.append(len(tokens))
            tokens += [END] * MATCHED
        shape, totals = (len(ends), len(self.fading)), np.empty(len(ends), np.float32)
        boosts = Boosts(np.zeros(shape, np.int64), np.zeros(shape, np.float32))
        slots = np.empty(2 << len(self.fading).bit_length(), np.int32)
        keyed = boosts._replace(words=boosts.words.view(np.uint64))
        _list_boosts(keyed, totals, slots, self, np.array(tokens, np.int32), np.array(ends))
        return boosts, totals

    def fitted_weights(self, log_probs: NDArray[np.floating], tokens: Integers, boundary: int) -> Floats:
        """The likeliest λ for unseen tokens with these log probabilities under the net, by iterative scaling.

        A gamma prior keeps them near the present ones where the text says little.
        """
        tokens = tokens[: tuning.CACHE_FITTING_TOKENS]
        alone = (self._replace(weights=unit) for unit in np.eye(len(self.weights), dtype=np.float32))
        hits, totals = np.stack(
            [each._sums(tokens, boundary, len(tokens)) for each in alone], 1, dtype=np.float64
        )
        repeats = np.flatnonzero(hits[0])
        hits, probabilities = hits[:, repeats], np.exp(log_probs[repeats], dtype=np.float64)
        weights = start = self.weights.astype(np.float64)
        for _ in range(tuning.CACHE_FITTING_ROUNDS):
            found = weights * (hits @ (1 / (probabilities + weights @ hits)))
            chances = totals @ (1 / (1 + weights @ totals))
            weights = start * (found + tuning.CACHE_PRIOR) / (start * chances + tuning.CACHE_PRIOR)
        return weights.astype(np.float32)

    def _sums(self, tokens: Integers, boundary: int, count: int) -> tuple[Floats, Floats]:
        """For the last `count` tokens, the weight of each one's earlier occurrences, and that of all."""
        padded = np.empty(MATCHED + len(tokens), np.int32)
        padded[:MATCHED], padded[MATCHED:] = END, tokens
        hits, totals = np.empty(count, np.float32), np.empty(count, np.float32)
        _add_up(hits, totals, np.empty(len(padded), np.float32), self, padded, boundary)
        return hits, totals


def rarities_of(log_frequencies: NDArray[np.floating]) -> NDArray[np.floating]:
    """A rare word is far likelier to recur than its frequency says."""
    rarities = np.exp((math.log(tuning.USUAL_FREQUENCY) - log_frequencies) * tuning.RARITY_POWER)
    return np.where(np.arange(len(rarities)) < FIRST_WORD, 0, rarities)


def fading_for(size: int) -> Floats:
    distances = np.arange(size, 0, -1, dtype=np.float32)
    fading = (1 + distances / tuning.FADING_DISTANCE) ** -tuning.FADING_POWER
    return np.where(distances < tuning.NEAREST_REPEAT, np.float32(0), fading)


@kernel(inline=True)
def _ending(cache: Cache, tokens: NDArray[np.int32], i: int) -> tuple[int, int, float, float, float]:
    """The two words before place i, and the factors for an occurrence that follows none, one or both."""
    last, second = (tokens[i - 1] if tokens[i - 1] >= FIRST_WORD else NO_WORD), tokens[i - 2]
    rarity, weights = cache.rarities[max(last, END)], cache.weights
    pair = weights[0] + rarity * weights[1]
    return last, (second if second >= FIRST_WORD else NO_WORD), weights[0], pair, pair + rarity * weights[2]


@kernel(inline=True)
def _factor(ending: tuple[int, int, float, float, float], before: int, two_before: int) -> float:
    last, second, alone, pair, triple = ending
    return (triple if two_before == second else pair) if before == last else alone


@kernel(reorder=True)
def _add_up(
    hits: Floats, totals: Floats, rarities: Floats, cache: Cache, tokens: NDArray[np.int32], boundary: int
) -> None:
    """Fill `hits` and `totals` for the last of some tokens, which are padded. `rarities` is scratch."""
    for i in range(len(tokens)):
        rarities[i] = cache.rarities[max(tokens[i], END)]
    start, size, skipped = MATCHED, len(cache.fading), len(tokens) - len(hits)
    for i in range(skipped, len(tokens)):
        first, target, ending = max(start, i - size), tokens[i], _ending(cache, tokens, i)
        words, before, two_before = tokens[first:i], tokens[first - 1 :], tokens[first - 2 :]
        fading, own = cache.fading[size - len(words) :], rarities[first:]
        hit = total = np.float32(0)
        for j in range(len(words)):
            weight = fading[j] * own[j] * _factor(ending, before[j], two_before[j])
            hit, total = hit + (weight if words[j] == target else np.float32(0)), total + weight
        hits[i - skipped], totals[i - skipped] = hit, total
        start = i + 1 if target == boundary else start


@kernel
def _mix(out: Floats, log_probs: NDArray[np.floating], hits: Floats, totals: Floats) -> None:
    for i in range(len(out)):
        if hits[i]:
            out[i] = math.log((math.exp(np.float64(log_probs[i])) + hits[i]) / (1.0 + totals[i]))
        else:
            out[i] = log_probs[i] - math.log(1.0 + totals[i])


@kernel
def _list_boosts(
    boosts: Boosts,
    totals: Floats,
    slots: NDArray[np.int32],
    cache: Cache,
    tokens: NDArray[np.int32],
    ends: Integers,
) -> None:
    """Fill zeroed `boosts` with each prefix's distinct words, which the hash table `slots` finds."""
    start, size = MATCHED, len(cache.fading)
    for row in range(len(ends)):
        i, words, amounts = ends[row], boosts.words[row], boosts.amounts[row]
        count, total, ending = 0, 1.0, _ending(cache, tokens, i)
        slots[:] = ABSENT
        for j in range(max(start, i - size), i):
            word = np.uint64(tokens[j])
            slot = find_slot(slots, words, word, word * GOLDEN >> np.uint64(32), 0)
            if slots[slot] == ABSENT:
                slots[slot], words[count], count = count, word, count + 1
            factor = _factor(ending, tokens[j - 1], tokens[j - 2])
            weight = cache.fading[size - i + j] * cache.rarities[tokens[j]] * factor
            amounts[slots[slot]] += weight
            total += weight
        totals[row], start = total, i + MATCHED
