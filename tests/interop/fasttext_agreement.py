"""Measures how far two modules' predictions from one fastText model are apart."""

from typing import NamedTuple

K = 5
TIE = 1e-4
"""Two labels tie if their probabilities differ by less than this share."""


class Disagreement(NamedTuple):
    lines: int
    """How many texts have other top labels, or those in another order, apart from ties."""
    probability: float
    """The largest difference in a label's probability."""


def disagreement(model, reference, texts):
    """Both of `model`'s paths are compared: a list, and one text at a time."""
    lines, largest = 0, 0.0
    for text, in_list in zip(texts, zip(*model.predict(texts, K), strict=True), strict=True):
        expected = reference.predict(text, K)[1].tolist()
        labels, probabilities = reference.predict(text, -1, -1.0)
        of_label, differs = dict(zip(labels, probabilities.tolist(), strict=True)), False
        for labels, probabilities in in_list, model.predict(text, K):
            theirs = [of_label[label] for label in labels]
            differs |= len(theirs) != len(expected)
            differs |= any(abs(a - b) > TIE * b for a, b in zip(theirs, expected, strict=False))
            largest = max([largest, *abs(probabilities - theirs).tolist()])
        lines += differs
    return Disagreement(lines, largest)
