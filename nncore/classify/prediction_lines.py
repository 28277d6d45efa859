"""Writes predictions as tab-separated lines, in compiled code, or this would be the slowest step."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nncore.classify.ranking import Ranking
from nncore.compiled import kernel

DECIMALS = 6
TAB, LINE_FEED, POINT, ZERO = b"\t\n.0"


class PredictionLines:
    """Gives a line `label, probability, label, probability...` for each example of a ranking.

    >>> ranking = Ranking(np.array([[1, 0], [0, 1]]), np.array([[1, 0.25], [0, 0]], "f4"), np.array([2, 0]))
    >>> PredictionLines(["no", "yes"])(ranking)
    'yes\\t1.000000\\tno\\t0.250000\\n\\n'
    """

    def __init__(self, names: Sequence[str]) -> None:
        encoded = [name.encode(errors="backslashreplace") for name in names]
        self._names = np.frombuffer(b"".join(encoded), np.uint8)
        self._offsets = np.cumsum([0, *map(len, encoded)])
        self._widest = max(map(len, encoded)) + len("\t0.\t") + DECIMALS

    def __call__(self, ranking: Ranking) -> str:
        text = np.empty(int(ranking.counts.sum()) * self._widest + len(ranking.counts), np.uint8)
        size = _write(self._names, self._offsets, ranking.labels, ranking.probabilities, ranking.counts, text)
        return str(text[:size].data, "utf-8")


@kernel
def _write(
    names: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    labels: NDArray[np.int64],
    probabilities: NDArray[np.float32],
    counts: NDArray[np.int64],
    text: NDArray[np.uint8],
) -> int:
    size = 0
    for row in range(len(counts)):
        for place in range(counts[row]):
            for i in range(offsets[labels[row, place]], offsets[labels[row, place] + 1]):
                text[size] = names[i]
                size += 1
            digits = int(np.rint(np.float64(probabilities[row, place]) * 10**DECIMALS))
            for i in range(DECIMALS + 2, 2, -1):
                text[size + i], digits = ZERO + digits % 10, digits // 10
            text[size], text[size + 1], text[size + 2] = TAB, ZERO + digits, POINT
            text[size + DECIMALS + 3] = TAB
            size += DECIMALS + 4
        size += counts[row] == 0  # Otherwise the line feed takes the place of the last tab.
        text[size - 1] = LINE_FEED
    return size
