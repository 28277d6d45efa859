"""A classifier that fastText trained."""

import mmap
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nncore.classify.classifier import Classifier
from nncore.classify.data.examples import Examples
from nncore.classify.data.settings import Columns
from nncore.classify.data.values import Data
from nncore.classify.fasttext import file_format
from nncore.classify.fasttext.features import DEFAULT_PREFIX, TEXT_ENDING, WORD, Features
from nncore.classify.fasttext.network import FastTextNet
from nncore.classify.fasttext.pooling import WORDS_AT_ONCE, Pooled, Pooler
from nncore.classify.scoring import Scored, top_labels
from nncore.errors import ModelFileError
from nncore.io.atomic import PathLike
from nncore.io.model_file import Contents
from nncore.io.names import TEXT
from nncore.io.sources import refuse_bare
from nncore.labels.ranking import Likeliest
from nncore.nn.recording import RecordingPool
from nncore.registry import get_backend
from nncore.text.array_types import Bytes
from nncore_spec import Array, TopK

WARM_UP_ROWS = 1 << 16
"""A larger block would run no other kernel."""
MULTI_LABEL_THRESHOLD = 0.5
MIN_CAPACITY, MAX_LINE_BYTES = 64, 1 << 14
"""One text is scored by a recording whose capacity in bytes is a power of two. A longer one is a block."""


class FastTextClassifier(Classifier):
    """Made by `nncore.load` from a `.bin` or `.ftz` file. Its labels are without their `label_prefix`."""

    kind = "fasttext-classifier"

    def __init__(self, data: Bytes, label_prefix: str | None = None) -> None:
        """`data` is fastText's file, and is not copied. By default the labels tell the prefix."""
        self.file = file = file_format.read(data)
        spellings = file.dictionary.spellings(file.dictionary.labels)
        names = [spelling.decode(errors="backslashreplace") for spelling in spellings]
        self.label_prefix = prefix_of(names) if label_prefix is None else label_prefix
        self.labels = tuple(name.removeprefix(self.label_prefix) for name in names)
        self.label_counts = tuple(file.dictionary.counts(file.dictionary.labels).tolist())
        self.task = "multi-label" if file.arguments.loss == "ova" else "multi-class"
        self.columns, self.backend = Columns(text_columns=(TEXT,)), get_backend()
        self.features, self.net = Features(file), FastTextNet(self.backend, file)
        pooler = partial(Pooler, self.backend, self.net.table, self.features)
        # The net is linear up to its logits. Where they are narrower than a row, more words fit the cache.
        dim, logits = self.net.weight.shape
        self._pooler, self._logit_pooler = pooler(None), pooler(self.net.weight) if logits < dim else None
        self._replay = RecordingPool(partial(_record, self.features, self.net)).run

    @classmethod
    def from_fasttext(cls, path: PathLike) -> Self:
        """Map one of fastText's files into memory. Processes that do so share its pages."""
        try:
            with Path(path).open("rb") as file:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            # Rows are read at random, which is much faster from huge pages. Only Linux may have them.
            with suppress(AttributeError, OSError):
                mapped.madvise(mmap.MADV_HUGEPAGE)
            return cls(np.frombuffer(mapped, np.uint8))
        except OSError as error:
            raise ModelFileError(f"cannot read {path}: {error.strerror or error}") from error
        except ValueError as error:
            raise ModelFileError(f"cannot use {path} as a fastText classifier: {error}") from error

    @property
    def threshold(self) -> float | None:
        return MULTI_LABEL_THRESHOLD if self.task == "multi-label" else None

    def vectors(self, texts: Sequence[str]) -> NDArray[np.float32]:
        self.warm_up()
        refuse_bare(texts)
        return self.backend.to_numpy(self._means(self._pooler.pool(texts)))

    def word_vectors(self, spellings: Sequence[bytes]) -> NDArray[np.float32]:
        """For each word, the mean of its own row and those of its character n-grams, or else zeros."""
        vectors = np.empty((len(spellings), self.file.arguments.dim), np.float32)
        for start in range(0, len(spellings), WORDS_AT_ONCE):
            part = slice(start, start + WORDS_AT_ONCE)
            pooled = self._pooler.pool_rows(self.features.rows_of_words(spellings[part]))
            vectors[part] = self.backend.to_numpy(self._means(pooled))
        return vectors

    def describe(self) -> dict[str, Any]:
        file = self.file
        return {
            "kind": self.kind,
            "task": self.task,
            "labels": len(self.labels),
            "label_prefix": self.label_prefix,
            "words": len(file.dictionary.words),
            "features": len(file.input),
            "parameters": file.input.size + file.output.size,
            "quantised": file.is_quantised,
            "threshold": self.threshold,
            "settings": file.arguments._asdict(),
        }

    def contents(self) -> Contents:
        return Contents(self.kind, {"label_prefix": self.label_prefix}, {"file": self.file.data})

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        if (data := contents.arrays["file"]).dtype != np.uint8 or data.ndim != 1:
            raise ValueError("fastText's file is not stored as bytes")
        return cls(data, contents.header["label_prefix"])

    @property
    def _widest_layer(self) -> int:
        return self.net.widest_layer

    @property
    def _word(self) -> re.Pattern[str]:
        return WORD

    def _blocks(self, data: Data, options: Mapping[str, Any], labelled: bool) -> Iterator[Examples]:
        """In unlabelled text, fastText reads an unknown word as a word even if it has the model's prefix."""
        prefix = {"label_prefix": self.label_prefix} if labelled and self.label_prefix else {}
        return super()._blocks(data, {**prefix, **options}, labelled)

    def _means(self, pooled: Pooled) -> Array:
        """A text with no rows gets zeros."""
        counts = np.maximum(pooled.counts, 1).astype(np.float32)
        return self.backend.divide(pooled.sums, self.backend.from_numpy(counts[:, None], copy=False))

    def _score(self, block: Examples) -> Scored:
        assert block.texts is not None
        means = self._means((self._logit_pooler or self._pooler).pool(block.texts))
        scored = self.net.score_logits(means) if self._logit_pooler else self.net.score(means)
        if not np.isfinite(self.backend.to_numpy(self.backend.sum(scored.scores))):
            raise ModelFileError("the fastText model is damaged: its weights give NaN or infinity")
        return scored

    def _top_of_text(self, text: str, k: int) -> Likeliest | None:
        line = text.encode("utf-8", "surrogatepass") + TEXT_ENDING
        if len(line) > MAX_LINE_BYTES:
            return None
        top = self._replay((1, (len(line) | MIN_CAPACITY - 1).bit_length(), k), line)
        return top if top[0][0] >= 0 else None  # A block explains a NaN.

    def _warm_up_blocks(self) -> Iterator[Examples]:
        """Their words are new, since a cached word runs fewer kernels."""
        for rows in 1, 2, 8, min(self._block_rows + 1, WARM_UP_ROWS):
            yield Examples([f"{rows}-{row % WORDS_AT_ONCE}" for row in range(rows)])


def prefix_of(labels: Sequence[str]) -> str:
    """The prefix that training was given. No file records it, so it is the likeliest that all labels share.

    >>> [prefix_of(labels) for labels in (["__x__a_1", "__x__a_2"], ["#cat", "#cow"], ["LBLen", "LBLde"])]
    ['__x__', '#', 'LBL']
    """
    if all(label.startswith(usual := DEFAULT_PREFIX.decode()) for label in labels):
        return usual
    shared = os.path.commonprefix([label[:-1] for label in labels])  # noqa: RUF071
    marked = re.match(r"__.+?__|.*[\W_]", shared)
    return marked[0] if marked else shared


def _record(
    features: Features, net: FastTextNet, key: tuple[int, int, int], _line: bytes
) -> Callable[[bytes], Likeliest]:
    """A function from one line to its top labels. The key holds the capacity's logarithm, and k."""
    _, size_bits, k = key
    ops, (list_rows, bag) = net.ops, features.lister(1 << size_bits)
    ones = ops.full(bag.rows.shape, 1)

    def top(rows: Array, offsets: Array, divisor: Array) -> TopK:
        sums = ops.embedding_bag(net.table, rows, ones, offsets)
        return top_labels(ops, net.score(ops.divide(sums, divisor)), k)

    replay = ops.record_shared(top, *bag)

    def call(line: bytes) -> Likeliest:
        list_rows(line)
        probabilities, labels = replay()
        return probabilities.tolist()[0], labels.tolist()[0]

    return call
