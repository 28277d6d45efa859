from ctypes import c_uint32

import numpy as np
import pytest

from nncore_spec import random
from nncore_spec.random_vectors import UNIFORM_VECTORS


def finalise(word):
    """MurmurHash3's fmix32 in C's unsigned arithmetic."""
    h = c_uint32(word)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        h.value ^= h.value >> shift
        h.value *= factor
    return h.value


def uniform(seed, step, stream, count):
    return random.uniform_integer(*random.keys(seed, step, stream), np.arange(count)) / 2**24


def test_mix_gives_the_published_murmurhash3_of_no_bytes():
    # With no input, the hash is the finaliser of its seed.
    assert [random.mix(seed) for seed in (0, 1, 0xFFFFFFFF)] == [0, 0x514E28B7, 0x81F16F39]


@pytest.mark.parametrize("vector", UNIFORM_VECTORS)
def test_the_vectors_follow_from_32_bit_arithmetic(vector):
    first = finalise(finalise(finalise(vector.seed + 0x9E3779B9) + vector.step) + vector.stream)
    second = finalise(finalise(finalise(vector.seed + 0x7F4A7C15) ^ vector.step) ^ vector.stream)
    words = [finalise(finalise(vector.offset + i + first) ^ second) for i in range(4)]
    assert tuple(word >> 8 for word in words) == vector.integers


def test_numbers_are_even_and_neighbouring_sequences_unrelated():
    count = 50_000
    sequences = [uniform(*key, count + 1) for key in [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]]
    rows = [sequences[0][1:], *(sequence[:-1] for sequence in sequences)]
    assert np.abs(np.corrcoef(rows) - np.eye(5)).max() < 4 / count**0.5
    bins = np.histogram(rows[0], 100, (0, 1))[0]
    assert 50 < ((bins - 500) ** 2 / 500).sum() < 160  # χ² with 99 degrees of freedom


@pytest.mark.parametrize("count", [1, 2, 15, 16, 17, 1000])
def test_each_epoch_visits_every_example_once_in_a_new_order(count):
    epochs = random.shuffled(3, 0, np.arange(3 * count), count).reshape(3, count)
    assert (np.sort(epochs) == np.arange(count)).all()
    assert count < 15 or len({tuple(epoch) for epoch in epochs}) == 3
