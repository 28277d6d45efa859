"""Awkward text for property tests."""

import sys

from hypothesis import settings, strategies

SPACES = [character for character in map(chr, range(sys.maxunicode + 1)) if character.isspace()]
PARTS = [
    *SPACES,
    *[" "] * 20,
    *["<s>", "</s>", "<unk>", "a", "b", "the", "seven77", "eight888", "eight889", "it's", ",", "\0"],
    *["\ufeff", "\u200b", "é", "e\u0301", "\u0301", "Σ", "İ", "猫", "😀", "\ud83d", "▁"],
    *["'", "’", "<", "_", "4", "हि", "\U00020000", "\U0010ffff"],
]

lines = strategies.lists(strategies.sampled_from(PARTS), max_size=12).map("".join)
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
