"""Writes small random files in fastText's format, and says in plain Python what fastText makes of them."""

import random
import re
import struct
from dataclasses import dataclass

import numpy as np

WORDS = ["the", "</s>", "cat", "a", "café", "снег", "雪", "sat", "#1"]
TEXTS = [
    "the cat sat",
    "",
    "a",
    "a b " * 31,
    "  Café\tau\vlait\r\0x\f ",
    "снег идёт 雪が降る 🙂",
    "the __label__en cat __label__unknown sat #en #unknown #1 _ __label_",
    "a cat </s> is never read",
    "no\xa0break\u2003here " + "long" * 40,
    "the cat and the cat and the cat " * 20,
]
LOSSES = {"hs": 1, "ns": 2, "softmax": 3, "ova": 4}


@dataclass
class Sample:
    loss: str = "softmax"
    minn: int = 2
    maxn: int = 4
    word_ngrams: int = 2
    buckets: int = 101
    dim: int = 5
    kept: int | None = None
    """How many buckets pruning leaves."""
    quantised: str = ""
    """Any of `input`, `norm` and `output`."""
    prefix: str = "__label__"
    names: tuple = ("en", "de", "ru", "zh", "fr", "日本")
    version: int = 12
    model: int = 3

    def __post_init__(self):
        self._random = np.random.default_rng(0)
        self.labels = [self.prefix + name for name in self.names]
        self.counts = [max(1, 8 >> i) for i in range(len(self.labels))]  # The tree has ties to break.
        kept = None if self.kept is None else random.Random(0).sample(range(self.buckets), self.kept)
        self.row_of = {
            bucket: row for row, bucket in enumerate(range(self.buckets) if kept is None else kept)
        }
        self.input, inputs = self._matrix(len(WORDS) + len(self.row_of), "input" in self.quantised)
        self.output, outputs = self._matrix(len(self.labels), "output" in self.quantised)
        arguments = self.dim, 5, 5, 1, 5, self.word_ngrams, LOSSES[self.loss], self.model, self.buckets
        entries = [(word, 9 - i, 0) for i, word in enumerate(WORDS)]
        entries += [(label, count, 1) for label, count in zip(self.labels, self.counts, strict=True)]
        sizes = len(entries), len(WORDS), len(self.labels), 99, -1 if kept is None else len(kept)
        self.data = b"".join(
            [
                struct.pack("<14id", 793712314, self.version, *arguments, self.minn, self.maxn, 100, 1e-4),
                struct.pack("<iiiqq", *sizes),
                *(word.encode() + struct.pack("<xqb", count, kind) for word, count, kind in entries),
                *(struct.pack("<ii", bucket, self.row_of[bucket]) for bucket in sorted(kept or ())),
                inputs,
                outputs,
            ]
        )

    def write(self, path):
        path.write_bytes(self.data)
        return path

    def _matrix(self, rows, is_quantised):
        if not is_quantised:
            matrix = self._random.normal(0, 2, (rows, self.dim)).astype("<f4")
            return matrix, struct.pack("<?qq", False, rows, self.dim) + matrix.tobytes()
        matrix, codes, quantiser = self._quantised(rows, self.dim, 2)
        data = struct.pack("<??qqi", True, "norm" in self.quantised, rows, self.dim, len(codes))
        if "norm" not in self.quantised:
            return matrix, data + codes + quantiser
        norms, *stored = self._quantised(rows, 1, 1)
        return matrix * norms, data + codes + quantiser + b"".join(stored)

    def _quantised(self, rows, width, step):
        widths = [min(step, width - left) for left in range(0, width, step)]
        books = [self._random.normal(0, 1.5, (256, part)).astype("<f4") for part in widths]
        codes = self._random.integers(0, 256, (rows, len(books)), np.uint8)
        matrix = np.hstack([book[column] for book, column in zip(books, codes.T, strict=True)])
        sizes = struct.pack("<4i", width, len(books), step, widths[-1])
        return matrix, codes.tobytes(), sizes + b"".join(book.tobytes() for book in books)

    def word_rows(self, word):
        marked, longest = f"<{word}>", self.maxn if self.version > 11 and word != "</s>" else 0
        spans = [
            (i, i + n) for n in range(max(self.minn, 1), longest + 1) for i in range(len(marked) - n + 1)
        ]
        ngrams = [marked[i:j] for i, j in spans if (i, j) not in ((0, 1), (len(marked) - 1, len(marked)))]
        return ([WORDS.index(word)] if word in WORDS else []) + self._rows(map(hash_of, ngrams))

    def vector(self, text):
        words = re.findall("[^ \t\n\v\f\r\0]+", f"{text} </s>")
        words = words[: words.index("</s>") + 1]
        words = [word for word in words if not (word in self.labels or word.startswith("__label__"))]
        hashes, ngrams = [(hash_of(word) ^ 2**31) - 2**31 for word in words], []
        for first, value in enumerate(hashes):
            for following in hashes[first + 1 : first + self.word_ngrams]:
                ngrams.append(value := (value * 116049371 + following) % 2**64)
        rows = [row for word in words for row in self.word_rows(word)] + self._rows(ngrams)
        return self.input[rows].mean(0, dtype=np.float64)

    def probabilities(self, text):
        logits = self.output @ self.vector(text)
        sigmoids = np.exp(-np.logaddexp(0, -logits))
        if self.loss == "softmax":
            return np.exp(logits - np.logaddexp.reduce(logits)) + 1e-5
        if self.loss != "hs":
            return sigmoids + 1e-5
        found = np.ones(len(self.labels))
        # Of equal weights, the oldest inner node is taken first, and the last leaf.
        nodes = [(count, 1, -label, [label]) for label, count in enumerate(self.counts)]
        for inner, right_turn in enumerate(sigmoids[:-1]):
            left, right, *nodes = sorted(nodes)
            found[left[3]] *= 1 - right_turn + 1e-5
            found[right[3]] *= right_turn + 1e-5
            nodes.append((left[0] + right[0], 0, inner, left[3] + right[3]))
        return found

    def _rows(self, hashes):
        buckets = [value % self.buckets for value in hashes]
        return [len(WORDS) + self.row_of[bucket] for bucket in buckets if bucket in self.row_of]


def hash_of(text):
    value = 2166136261
    for byte in struct.unpack(f"{len(text.encode())}b", text.encode()):
        value = (value ^ byte) * 16777619 % 2**32
    return value


SAMPLES = {
    **{loss: Sample(loss) for loss in LOSSES},
    "words only": Sample(minn=0, maxn=0, word_ngrams=1, buckets=0),
    "word trigrams": Sample(minn=0, maxn=0, word_ngrams=3),
    "single characters": Sample(minn=1, maxn=3, word_ngrams=1),
    "fewer labels than dimensions": Sample("hs", dim=12),
    "version 11": Sample(version=11),
    "quantised": Sample(quantised="input", dim=4),
    "pruned": Sample("hs", quantised="input norm", kept=40),
    "pruned to words": Sample(quantised="input", kept=0),
    "quantised output": Sample("ova", quantised="input norm output", kept=60, maxn=0),
    "another prefix": Sample(prefix="#"),
    "one label": Sample("hs", names=("en",)),
}
