"""The counter-based random numbers that every backend draws.

A number is a function of (seed, step, stream, index), built from MurmurHash3's 32-bit finaliser.
The functions use operators only, so they run on Python ints and on int64 arrays of any library.
"""

import math
from typing import Any, TypeAlias

Words: TypeAlias = Any
"""A Python int or an int64 array. Only the low 32 bits count."""

WORD = 0xFFFFFFFF
UNIFORM_BITS = 24
SHUFFLE_ROUNDS = 6


def mix(x: Words) -> Words:
    """MurmurHash3's finaliser, a bijection on 32-bit words."""
    x = x & WORD
    x = ((x ^ (x >> 16)) * 0x85EBCA6B) & WORD
    x = ((x ^ (x >> 13)) * 0xC2B2AE35) & WORD
    return x ^ (x >> 16)


def keys(seed: Words, step: Words, stream: Words) -> tuple[Words, Words]:
    """The two words that select one sequence."""
    first = mix(mix(mix(seed + 0x9E3779B9) + step) + stream)
    second = mix(mix(mix(seed + 0x7F4A7C15) ^ step) ^ stream)
    return first, second


def bits(first: Words, second: Words, index: Words) -> Words:
    """The 32-bit word at `index` of a sequence."""
    return mix(mix(index + first) ^ second)


def uniform_integer(first: Words, second: Words, index: Words) -> Words:
    """The top 24 bits of that word. Times 2⁻²⁴, it is the `uniform` number."""
    return bits(first, second, index) >> (32 - UNIFORM_BITS)


def scramble(first: Words, second: Words, place: Words, side: int) -> Words:
    """A keyed permutation of [0, side²): a Feistel network on the two base-`side` digits of `place`."""
    left, right = place // side, place % side
    for turn in range(SHUFFLE_ROUNDS):
        shift = (bits(first, second, right * SHUFFLE_ROUNDS + turn) * side) >> 32
        left, right = right, (left + shift) % side
    return left * side + right


def shuffled(seed: Words, stream: int, turns: Words, count: int) -> Words:
    """The example visited at each of `turns`, an int64 array that counts on from epoch to epoch."""
    epoch_keys, side = keys(seed, turns // count, stream), math.isqrt(count - 1) + 1
    places = scramble(*epoch_keys, turns % count, side)
    while (outside := places >= count).any():
        places += outside * (scramble(*epoch_keys, places, side) - places)
    return places
