"""Writes predictions as lines of text, in compiled code, or this would be the slowest step."""

import json
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nncore.labels.ranking import Ranking
from nncore.text.features import Bytes, Integers
from nncore_jit.host import kernel

DECIMALS = 6
POINT, ZERO = b".0"
TAB, LINE_FEED, COMMA = b"\t", b"\n", b", "
OPENING, MIDDLE, CLOSING = b'{"labels": [', b'], "probabilities": [', b"]}\n"


class PredictionLines:
    """Gives a line for each example of a ranking: `label, probability, label, probability...`, or JSON.

    >>> from nncore.text.ragged import Ragged
    >>> ranking = Ranking(Ragged.of_sizes([1, 0], [2, 0]), np.array([1, 0.25], "f4"))
    >>> PredictionLines(["no", "yes"], as_json=False)(ranking)
    'yes\\t1.000000\\tno\\t0.250000\\n\\n'
    >>> print(PredictionLines(["no", "yes"], as_json=True)(ranking), end="")
    {"labels": ["yes", "no"], "probabilities": [1.000000, 0.250000]}
    {"labels": [], "probabilities": []}
    """

    def __init__(self, names: Sequence[str], as_json: bool) -> None:
        encoded = [
            (json.dumps(name) if as_json else name).encode(errors="backslashreplace") for name in names
        ]
        self._names = b"".join(encoded), np.cumsum([0, *map(len, encoded)])
        self._widest = max(map(len, encoded)) + len(", 0., ") + DECIMALS
        self._write = _write_json if as_json else _write_cells
        self._marks = (COMMA, OPENING, MIDDLE, CLOSING) if as_json else (TAB, LINE_FEED)

    def __call__(self, ranking: Ranking) -> str:
        labels = ranking.labels
        text = np.empty(len(labels.ids) * self._widest + len(labels) * sum(map(len, self._marks)), np.uint8)
        size = self._write(self._marks, self._names, *labels.arrays, ranking.probabilities, text)
        return str(text[:size].data, "utf-8")


@kernel
def _write_cells(
    marks: tuple[bytes, ...],
    names: tuple[bytes, Integers],
    labels: Integers,
    offsets: Integers,
    probabilities: NDArray[np.float32],
    text: Bytes,
) -> int:
    (tab, line_feed), size = marks, 0
    for row in range(len(offsets) - 1):
        for entry in range(offsets[row], offsets[row + 1]):
            size = _put(tab, text, size) if entry > offsets[row] else size
            size = _put(tab, text, _put_name(names, labels[entry], text, size))
            size = _put_probability(probabilities[entry], text, size)
        size = _put(line_feed, text, size)
    return size


@kernel
def _write_json(
    marks: tuple[bytes, ...],
    names: tuple[bytes, Integers],
    labels: Integers,
    offsets: Integers,
    probabilities: NDArray[np.float32],
    text: Bytes,
) -> int:
    (comma, opening, middle, closing), size = marks, 0
    for row in range(len(offsets) - 1):
        size = _put(opening, text, size)
        for entry in range(offsets[row], offsets[row + 1]):
            size = _put(comma, text, size) if entry > offsets[row] else size
            size = _put_name(names, labels[entry], text, size)
        size = _put(middle, text, size)
        for entry in range(offsets[row], offsets[row + 1]):
            size = _put(comma, text, size) if entry > offsets[row] else size
            size = _put_probability(probabilities[entry], text, size)
        size = _put(closing, text, size)
    return size


@kernel
def _put(piece: bytes, text: Bytes, size: int) -> int:
    for i in range(len(piece)):
        text[size + i] = piece[i]
    return size + len(piece)


@kernel
def _put_name(names: tuple[bytes, Integers], label: int, text: Bytes, size: int) -> int:
    spellings, starts = names
    return _put(spellings[starts[label] : starts[label + 1]], text, size)


@kernel
def _put_probability(probability: float, text: Bytes, size: int) -> int:
    digits = int(np.rint(np.float64(probability) * 10**DECIMALS))
    for i in range(DECIMALS + 1, 1, -1):
        text[size + i], digits = ZERO + digits % 10, digits // 10
    text[size], text[size + 1] = ZERO + digits, POINT
    return size + DECIMALS + 2
