"""Reads fastText's `.bin` and `.ftz` files. The dense matrices are views of the file's bytes.

In order, and little-endian: a signature and a version, the training arguments, the dictionary, the hash
buckets that pruning kept, the input matrix and the output matrix.
"""

import struct
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.classify.fasttext.dictionary import Dictionary
from nncore.io.kinds import FASTTEXT_MAGIC
from nncore.text.array_types import Bytes, Integers
from nncore_jit.host import kernel
from nncore_jit.processors import memory_limit

Matrix: TypeAlias = NDArray[np.float32]
Loss: TypeAlias = Literal["hs", "ns", "softmax", "ova"]

VERSIONS = 11, 12
LOSSES: dict[int, Loss] = {1: "hs", 2: "ns", 3: "softmax", 4: "ova"}
UNSUPERVISED, SUPERVISED = {1: "cbow", 2: "skipgram"}, 3
NOT_PRUNED = -1
CENTROIDS = 256
LONGEST_NGRAM = 100
"""In words or in characters. The features of a text, and so its memory, grow with this length."""
MOST_PRUNED_BUCKETS = 1 << 27
"""Each takes four bytes of memory, though the file holds only those that were kept."""


class Arguments(NamedTuple):
    """The training arguments that a file keeps, under fastText's names."""

    dim: int
    ws: int
    epoch: int
    minCount: int
    neg: int
    wordNgrams: int
    loss: Loss
    bucket: int
    minn: int
    maxn: int
    lrUpdateRate: int
    t: float


@dataclass(frozen=True)
class FastTextFile:
    data: Bytes
    """The whole file."""
    arguments: Arguments
    dictionary: Dictionary
    kept: Integers | None
    """Of a pruned model, (n, 2) pairs of a hash bucket and the number of its row after the words' rows."""
    input: Matrix
    """A row for each word, and then for each hash bucket."""
    output: Matrix
    """A row for each label."""
    is_quantised: bool


def read(data: Bytes) -> FastTextFile:
    """Raises ValueError with the cause, unless `data` is a whole and consistent supervised model."""
    cursor = _Cursor(data)
    arguments = _read_arguments(cursor)

    cursor.part = "dictionary"
    entries, words, labels, _tokens, kept_count = cursor.unpack("iiiqq")
    if words < 0 or labels < 1 or entries != words + labels or kept_count < NOT_PRUNED:
        raise ValueError("the sizes of its dictionary do not add up")
    dictionary = Dictionary(data[cursor.place :], words, labels)
    cursor.array("u1", dictionary.size_in_bytes)
    kept = None if kept_count == NOT_PRUNED else _read_kept(cursor, kept_count, arguments.bucket)

    cursor.part = "input matrix"
    is_quantised, rows = cursor.flag(), words + (arguments.bucket if kept is None else len(kept))
    if not rows:
        raise ValueError("it has no words and no n-grams")
    inputs = _read_matrix(cursor, rows, arguments.dim, is_quantised)
    cursor.part = "output matrix"
    outputs = _read_matrix(cursor, labels, arguments.dim, cursor.flag() and is_quantised)
    if cursor.place < len(data):
        raise ValueError(f"it goes on for {len(data) - cursor.place:,} bytes after its output matrix")
    # A dense input matrix is not checked here, since that would read the whole file.
    if not (np.isfinite(outputs).all() and (not is_quantised or np.isfinite(inputs).all())):
        raise ValueError("its weights hold NaN or infinity")
    return FastTextFile(data, arguments, dictionary, kept, inputs, outputs, is_quantised)


class _Cursor:
    """Reads on through the bytes, and never past their end."""

    def __init__(self, data: Bytes) -> None:
        self._data, self.place, self.part = data, 0, "header"

    def array(self, dtype: str, count: int) -> NDArray[Any]:
        start, self.place = self.place, self.place + count * np.dtype(dtype).itemsize
        if self.place > len(self._data):
            raise ValueError(f"it ends inside its {self.part}")
        return self._data[start : self.place].view(dtype)

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.array("u1", struct.calcsize(f"<{layout}")).data)

    def flag(self) -> bool:
        if (value := self.unpack("B")[0]) > 1:
            raise ValueError(f"its {self.part} is not where the sizes before it say")
        return bool(value)

    def expect(self, layout: str, *sizes: int) -> None:
        if (found := self.unpack(layout)) != sizes:
            raise ValueError(f"its {self.part} has the sizes {found}, where {sizes} would fit")


def _read_arguments(cursor: _Cursor) -> Arguments:
    signature, version = cursor.unpack("4si")
    if signature != FASTTEXT_MAGIC or version not in VERSIONS:
        raise ValueError(f"its format version is {version}, and nncore reads {VERSIONS[0]} and {VERSIONS[1]}")
    *first, loss, model, bucket, minn, maxn, update_rate, sampling = cursor.unpack("12id")
    if model in UNSUPERVISED:
        raise ValueError(f"it holds {UNSUPERVISED[model]} word vectors, and has no labels")
    if model != SUPERVISED or loss not in LOSSES:
        raise ValueError("its header names no known kind of model or loss")
    maxn = maxn if version > 11 else 0  # Before version 12, supervised training ignored it.
    found = Arguments._make([*first, LOSSES[loss], bucket, minn, maxn, update_rate, sampling])
    has_ngrams = found.wordNgrams > 1 or maxn >= max(minn, 1)
    if found.dim < 1 or min(minn, maxn) < 0 or bucket < has_ngrams:
        raise ValueError(f"it cannot have dim {found.dim}, bucket {bucket}, minn {minn} and maxn {maxn}")
    if (longest := max(found.wordNgrams, maxn)) > LONGEST_NGRAM:
        raise ValueError(f"its n-grams have a length of {longest:,}, and the limit is {LONGEST_NGRAM}")
    return found


def _read_kept(cursor: _Cursor, count: int, buckets: int) -> Integers:
    if buckets > MOST_PRUNED_BUCKETS:
        raise ValueError(f"it was pruned from {buckets:,} buckets, and the limit is {MOST_PRUNED_BUCKETS:,}")
    kept = cursor.array("<i4", 2 * count).reshape(count, 2).astype(np.int64)
    if ((kept < 0) | (kept >= (buckets, count))).any():
        raise ValueError("a hash bucket of its pruned dictionary is out of range")
    return kept


def _read_matrix(cursor: _Cursor, rows: int, width: int, is_quantised: bool) -> Matrix:
    if not is_quantised:
        cursor.expect("qq", rows, width)
        return cursor.array("<f4", rows * width).reshape(rows, width)
    has_norms = cursor.flag()
    cursor.expect("qq", rows, width)
    matrix = _decode(cursor, cursor.array("u1", cursor.unpack("I")[0]), rows, width)
    if has_norms:
        with np.errstate(all="ignore"):
            matrix *= _decode(cursor, cursor.array("u1", rows), rows, 1)
    return matrix


def _decode(cursor: _Cursor, codes: Bytes, rows: int, width: int) -> Matrix:
    """Read a product quantiser, and give the matrix that `codes` stand for.

    A row is cut into parts, of which the last may be narrower. A part's code is one of its own centroids.
    """
    found_width, parts, step, last = cursor.unpack("4i")
    fits = found_width == width == (parts - 1) * step + last and 0 < last <= step
    if not (fits and len(codes) == rows * parts):
        raise ValueError(f"the quantiser of its {cursor.part} does not fit that matrix")
    if (size := 4 * rows * width) > memory_limit():
        raise ValueError(
            f"its {cursor.part} takes {size / 1e9:,.1f} GB once decoded, which exceeds the memory"
        )
    centroids, matrix = cursor.array("<f4", CENTROIDS * width), np.empty((rows, width), np.float32)
    _look_up(codes.reshape(rows, parts), centroids.copy(), step, matrix)
    return matrix


@kernel
def _look_up(codes: Bytes, centroids: Matrix, step: int, matrix: Matrix) -> None:
    for row in range(len(matrix)):
        for part in range(codes.shape[1]):
            left = part * step
            width = min(step, matrix.shape[1] - left)
            centroid = CENTROIDS * left + codes[row, part] * width
            for j in range(width):
                matrix[row, left + j] = centroids[centroid + j]
