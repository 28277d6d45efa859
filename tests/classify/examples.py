"""Small made-up data sets."""

import numpy as np

TOPICS = {
    "food": ["bread", "cheese", "soup", "baking", "oven", "recipe", "butter", "salad"],
    "sport": ["goal", "match", "referee", "running", "league", "tennis", "coach", "trophy"],
    "travel": ["flight", "hotel", "ticket", "passport", "luggage", "station", "harbour", "voyage"],
}
FILLERS = ["the", "a", "of", "and", "about", "with", "some", "very", "is", "was"]


def pairs(count=60, seed=0, topics=tuple(TOPICS), noise=0.0, several=0.0):
    """(text, labels) pairs. A share `noise` has a random label, and a share `several` has two topics."""
    random, made = np.random.default_rng(seed), []
    for number in range(count):
        own = [topics[number % len(topics)]]
        if random.random() < several:
            own.append(topics[(number + 1) % len(topics)])
        words = [word for topic in own for word in random.choice(TOPICS[topic], 2)]
        text = " ".join(random.permutation([*words, *random.choice(FILLERS, 4)]))
        made.append((text, [str(random.choice(topics))] if random.random() < noise else own))
    return made


def lines(examples):
    return [" ".join([*(f"__label__{label}" for label in labels), text]) for text, labels in examples]


def written(path, rows, **options):
    path.write_text("".join(f"{row}\n" for row in rows), **{"encoding": "utf-8", **options})
    return path


def rings(count=150, seed=0):
    """Rows of two numbers on very different scales, whose classes no line can part."""
    points = np.random.default_rng(seed).uniform(-1, 1, (count, 2))
    return points * [1000, 0.001] + [5000, 0], np.where((points**2).sum(1) < 0.6, "inner", "outer")
