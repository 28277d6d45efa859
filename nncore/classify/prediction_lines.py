"""Writes predictions as lines of text, in compiled code, or this would be the slowest step."""

import json
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nncore.io.numerals import FIXED_BYTES, write_fixed
from nncore.labels.ranking import Ranking
from nncore.text.array_types import Bytes, Integers
from nncore_jit.host import kernel

DECIMALS = 6
CELL_MARKS = b"", b"\t", b"\t", b"\n"
JSON_MARKS = b'{"labels": [', b", ", b'], "probabilities": [', b"]}\n"
"""What opens a line, separates its items, stands between labels and probabilities, and closes the line."""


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
        self._as_json, self._marks = as_json, JSON_MARKS if as_json else CELL_MARKS
        self._entry_bytes = max(map(len, encoded)) + FIXED_BYTES + 2 * len(self._marks[1])

    def __call__(self, ranking: Ranking) -> str:
        labels, marks = ranking.labels, self._marks
        text = np.empty(len(labels.ids) * self._entry_bytes + len(labels) * sum(map(len, marks)), np.uint8)
        size = _write(self._as_json, marks, self._names, *labels.arrays, ranking.probabilities, text)
        return str(text[:size].data, "utf-8")


@kernel
def _write(
    as_json: bool,
    marks: tuple[bytes, ...],
    names: tuple[bytes, Integers],
    labels: Integers,
    offsets: Integers,
    probabilities: NDArray[np.float32],
    text: Bytes,
) -> int:
    """Fill `text`, and return its size. `names` holds the labels end to end, and where each one starts."""
    (opening, separator, middle, closing), (spellings, starts), at = marks, names, 0
    for row in range(len(offsets) - 1):
        at = _copy(opening, text, at)
        for entry in range(offsets[row], offsets[row + 1]):
            at = _copy(separator, text, at) if entry > offsets[row] else at
            at = _copy(spellings[starts[labels[entry]] : starts[labels[entry] + 1]], text, at)
            if not as_json:
                at = write_fixed(probabilities[entry], DECIMALS, text, _copy(middle, text, at))
        if as_json:
            at = _copy(middle, text, at)
            for entry in range(offsets[row], offsets[row + 1]):
                at = _copy(separator, text, at) if entry > offsets[row] else at
                at = write_fixed(probabilities[entry], DECIMALS, text, at)
        at = _copy(closing, text, at)
    return at


@kernel
def _copy(piece: bytes, text: Bytes, at: int) -> int:
    for i in range(len(piece)):
        text[np.uint64(at + i)] = piece[i]
    return at + len(piece)
