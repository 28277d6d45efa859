"""A made-up language with word order, rare words and attached punctuation."""

import random
from functools import cache

from nncore import CountModel

SYLLABLES = [start + vowel for start in "tnslrdmkpb" for vowel in "eaiou"]
WORDS = [first + second for first in SYLLABLES for second in SYLLABLES[:4]]


def sentence(draw):
    words, number = [], draw.randrange(10)
    for _ in range(draw.randint(8, 16)):
        number = (number * 7 + draw.randrange(4)) % len(WORDS)
        rare = "".join(draw.choices(SYLLABLES, k=3))
        words.append((rare if draw.random() < 0.03 else WORDS[number]) + "," * (number % 9 == 0))
    return " ".join(words).rstrip(",").capitalize() + "."


def records(count, seed=0, sentences=2, between=" "):
    draw = random.Random(seed)
    return [between.join(sentence(draw) for _ in range(sentences)) for _ in range(count)]


CLEAN, OTHERS = records(3000), records(300, seed=1)


@cache
def counted(**settings):
    return CountModel.estimate(CLEAN, order=3, **settings)
