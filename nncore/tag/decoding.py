"""Viterbi's algorithm, for the likeliest sequence of classes in which every span is whole."""

import numpy as np
from numpy.typing import NDArray

from nncore.tag.schemes import FIRST, INNER, LAST, ONLY, ROLES
from nncore.text.array_types import Integers
from nncore_jit.host import kernel


@kernel
def viterbi(
    recall_bias: float,
    scores: NDArray[np.float32],
    offsets: Integers,
    totals: NDArray[np.float64],
    classes: Integers,
) -> None:
    """Fill (words,) `classes` from (words, classes) log probabilities, sentence by sentence.

    All legal transitions cost the same, so time is linear in the classes. `totals` is (words, types + 1)
    scratch: the best score of the words so far with a span of each type still open, and last with none open.
    """
    closed = totals.shape[1] - 1
    for sentence in range(len(offsets) - 1):
        start, stop = offsets[sentence], offsets[sentence + 1]
        for i in range(start, stop):
            before = totals[i - 1, closed] if i > start else 0.0
            best, classes[i] = before + scores[i, 0] - recall_bias, 0
            for kind in range(closed):
                base, opened = 1 + ROLES * kind, totals[i - 1, kind] if i > start else -np.inf
                totals[i, kind] = max(before + scores[i, base + FIRST], opened + scores[i, base + INNER])
                if before + scores[i, base + ONLY] > best:
                    best, classes[i] = before + scores[i, base + ONLY], base + ONLY
                if opened + scores[i, base + LAST] > best:
                    best, classes[i] = opened + scores[i, base + LAST], base + LAST
            totals[i, closed] = best

        # Each word now has the class that is best if no span goes on after it. Trace the spans back.
        for i in range(stop - 2, start - 1, -1):
            kind, role = divmod(classes[i + 1] - 1, ROLES)
            if classes[i + 1] and role in (INNER, LAST):
                base = 1 + ROLES * kind
                goes_on = i > start and totals[i - 1, kind] + scores[i, base + INNER] == totals[i, kind]
                classes[i] = base + (INNER if goes_on else FIRST)
