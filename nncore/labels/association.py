"""Quick tests of whether an input tells of the labels. The examples must come in random order."""

import math

import numpy as np
from numpy.typing import NDArray

from nncore.text.features import Terms
from nncore.text.ragged import Ragged

Classes = NDArray[np.int64]

GROUPS = 32
"""More classes than this share their counts, which would otherwise be too thin."""
MOST_DISAGREEMENTS, FEWEST_BY_CHANCE = 0.05, 9
"""A deciding column's neighbours disagree this share as often as by chance, which must be so often."""
TERM_HASHES, MOST_TERMS = 1 << 16, 128


def label_set_numbers(labels: Ragged) -> Classes:
    """A number from 0 up for each distinct set of labels."""
    keys = np.random.default_rng(0).integers(1 << 40, size=labels.ids.max(initial=0) + 1)
    return np.unique(labels.sums(keys[labels.ids]), return_inverse=True)[1]


def decides(values: NDArray[np.float64], classes: Classes) -> bool:
    """Whether equal values, or else neighbouring ones, nearly always have the same class.

    >>> stars = np.arange(100.0) % 5
    >>> decides(stars, 1 * (stars > 2)), decides(stars, np.arange(100) % 3)
    (True, False)
    """
    order = np.argsort(values, kind="stable")
    values, classes = values[order], classes[order]
    differs, is_tie = classes[1:] != classes[:-1], values[1:] == values[:-1]

    def are_rare(disagreements: int, among: Classes) -> bool:
        by_chance = len(among) - np.square(np.bincount(among)).sum() / max(1, len(among))
        return bool(by_chance >= FEWEST_BY_CHANCE and disagreements <= MOST_DISAGREEMENTS * by_chance)

    if is_tie.sum() >= len(values) / 2 and are_rare(differs[is_tie].sum(), classes[1:][is_tie]):
        return True
    thresholds = classes.max()
    return bool(thresholds < len(values) / 10) and are_rare(differs.sum() - thresholds, classes)


def chi_squared(values: NDArray[np.generic], classes: Classes) -> tuple[float, int]:
    """Pearson's statistic of independence, and its degrees of freedom."""
    rows, columns = (np.unique(part, return_inverse=True)[1] for part in (values, classes % GROUPS))
    counts = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(counts, (rows, columns), 1)
    expected = np.outer(counts.sum(1), counts.sum(0)) / len(classes)
    return float((np.square(counts - expected) / expected).sum()), int(rows.max() * columns.max())


def normal_deviate(statistic: float, freedom: int) -> float:
    """How many standard deviations a χ² statistic is above chance, by Wilson and Hilferty's formula.

    >>> round(normal_deviate(18.31, 10), 2)  # The 95th percentile.
    1.65
    """
    if not freedom:
        return 0.0
    variance = 2 / (9 * freedom)
    return (math.cbrt(statistic / freedom) - 1 + variance) / math.sqrt(variance)


def first_terms(terms: Terms) -> Ragged:
    """Short hashes of the first words and word n-grams of each text."""
    hashes = Ragged((terms.keys % TERM_HASHES).astype(np.int64), terms.offsets)
    return hashes.keeping(hashes.positions() < MOST_TERMS)


def text_deviate(terms: Ragged, classes: Classes) -> float:
    """By how many standard deviations the `first_terms` of half the texts point to the others' classes."""
    groups, half = classes % GROUPS, len(classes) // 2
    width, owners = groups.max() + 1, terms.spread(np.arange(len(terms)))
    places, is_learnt = terms.ids * width + groups[owners], owners < half
    counts = np.bincount(places[is_learnt], minlength=TERM_HASHES * width).reshape(-1, width)
    totals = counts.sum(1, keepdims=True)
    weights = (counts - totals * counts.sum(0) / max(1, totals.sum())) / (1 + totals) ** 0.75
    # A text's score for a class drawn at random then has a mean of 0.
    weights -= weights @ np.bincount(groups[half:], minlength=width)[:, None] / (len(groups) - half)
    scores = np.bincount(owners[~is_learnt], weights.ravel()[places[~is_learnt]])
    return float(scores.sum() / (np.linalg.norm(scores) or 1))
