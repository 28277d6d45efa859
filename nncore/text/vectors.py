"""Word vectors, and their files: word2vec (text or binary), GloVe, and fastText's `.vec`."""

import io
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError, SettingError
from nncore.io.kinds import FASTTEXT_MAGIC
from nncore.io.lines import Lines, name_of, open_binary, split_lines
from nncore.text.tokenizers import Tokenizer
from nncore.text.top_k import highest
from nncore.text.vector_lines import format_rows, parse_rows
from nncore_jit.threads import in_threads, shared_property

BATCH_BYTES = 1 << 18
MAX_WIDTH = 65_536
MAX_WORD_BYTES = 1 << 16

HEADER = re.compile(r"\s*([0-9]{1,18})\s+([0-9]{1,18})\s*")
BINARY_HEADER = re.compile(rb"[0-9]{1,18} [0-9]{1,18} *\r?")
LAST_NUMBER = re.compile(rb"[ \t][-+.,0-9eEnNaAiIfF]+\Z")
NOT_PLAIN = re.compile(rb"[^\t\n\r -~]")
FRACTION = re.compile(r"[-+]?\d*\.\d+(e[-+]?\d+)?")
ENDS_IN_NUMBER = re.compile(r" [-+]?(\d+|\d*[.,]\d+)([eE][-+]?\d+)?\Z")
SEPARATOR = re.compile("[ \t]+")


class Neighbour(NamedTuple):
    word: str
    similarity: float
    """The cosine of the angle between the two vectors."""


@dataclass(frozen=True)
class Vectors:
    """Words, and a row of `matrix` for each.

    >>> vectors = Vectors(["cat", "dog", "the"], np.array([[1, 0], [2, 0], [0, 1]], np.float32))
    >>> vectors.nearest("cat", k=1)
    [Neighbour(word='dog', similarity=1.0)]
    """

    words: list[str]
    matrix: NDArray[np.float32]

    def nearest(self, word: str, k: int = 10) -> list[Neighbour]:
        """The k other words whose vectors point most nearly the same way."""
        if k < 1:
            raise SettingError(f"k must be at least 1, not {k}")
        if (own := self._rows.get(word)) is None:
            raise InputError(f"there is no vector for {word!r}")
        scores = self.matrix @ (self.matrix[own] / self._lengths[own])
        scores /= self._lengths
        scores[own] = -np.inf
        best = highest(scores, k)[: len(scores) - 1]
        cosines = scores[best].clip(-1, 1).tolist()
        return [Neighbour(self.words[i], cosine) for i, cosine in zip(best.tolist(), cosines, strict=True)]

    @shared_property
    def _rows(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words)), strict=True))

    @shared_property
    def _lengths(self) -> NDArray[np.float32]:
        return np.maximum(np.sqrt(np.einsum("ij,ij->i", self.matrix, self.matrix)), 1e-15)  # type: ignore[no-any-return]


def write_vectors(vectors: Vectors, file: IO[bytes], binary: bool = False) -> None:
    """Write word2vec's format, whose text form is also fastText's `.vec`. No digit of float32 is lost."""
    count, width = vectors.matrix.shape
    step = BATCH_BYTES // (4 * width + 1) + 1

    def batch(start: int) -> bytes:
        rows = np.ascontiguousarray(vectors.matrix[start : start + step], "<f4")
        if not np.isfinite(rows).all():
            raise InputError("a vector holds NaN or infinity")
        words = [word.encode(errors="backslashreplace") for word in vectors.words[start : start + step]]
        values = rows.view(f"V{4 * width}").ravel().tolist() if binary else format_rows(rows)
        return b"".join([b"%s %s\n" % entry for entry in zip(words, values, strict=True)])

    file.write(b"%d %d\n" % (count, width))
    file.writelines((map if binary else in_threads)(batch, range(0, count, step)))


def read_vectors(path: Path, wanted: Container[str] | None = None, lowercase: bool = False) -> Vectors:
    """The vectors in a file, compressed or not. Only those of `wanted` words are kept in memory.

    Words are normalised as by a tokenizer. Of several that become one, the first that needed no change
    wins, or else the first.
    """
    name, normalise = name_of(path), Tokenizer(lowercase=lowercase).normalise
    rows: dict[str, int] = {}
    unchanged: set[str] = set()
    parts: list[NDArray[np.float32]] = []
    count = 0
    with open_binary(path) as opened:
        file = io.BufferedReader(opened, MAX_WORD_BYTES)  # type: ignore[type-var]
        is_binary = _is_binary(file.peek(), name)
        for batch in _binary_batches(file, name) if is_binary else _text_batches(file, name):
            kept = []
            for index, written in enumerate(batch.words):
                word = normalise(written)
                taken = unchanged if word == written else rows
                if (wanted is None or word in wanted) and word not in taken:
                    rows[word], count = count, count + 1
                    kept.append(index)
                    if word == written:
                        unchanged.add(word)
            parts.append(batch.matrix if len(kept) == len(batch.words) else batch.matrix[kept])
    if not parts:
        raise InputError(f"{name} holds no word vectors")
    matrix = np.concatenate(parts, dtype=np.float32)
    parts.clear()
    return Vectors(list(rows), matrix if count == len(rows) else matrix[list(rows.values())])


def _is_binary(start: bytes, name: str) -> bool:
    """Whether a file with this `start` is in word2vec's binary form. Text has lines that end in numbers."""
    if start.startswith(FASTTEXT_MAGIC):
        raise InputError(f"{name} is a fastText model; use the .vec file that comes with it")
    header, _, entries = start.partition(b"\n")
    if not (BINARY_HEADER.fullmatch(header) and NOT_PLAIN.search(entries)):
        return False
    # One line of a binary file may look like text by chance. The last of `start` may be cut anywhere.
    lines = [line.rstrip() for line in entries.split(b"\n")[:-1] if line.strip()][:2] or [entries.rstrip()]
    return not all(map(LAST_NUMBER.search, lines))


def _binary_batches(file: IO[bytes], name: str) -> Iterator[Vectors]:
    count, width = map(int, file.readline().split())
    _check_width(width, name)
    entry = re.compile(rb"\n*+([^ ]{0,%d}+) (.{%d})" % (MAX_WORD_BYTES, 4 * width), re.DOTALL)
    unread, done = b"", 0
    while done < count:
        unread += file.read(BATCH_BYTES + MAX_WORD_BYTES + 4 * width)
        words: list[str] = []
        values, at = [], 0
        while done + len(words) < count and (found := entry.match(unread, at)):
            # The word2vec tool cuts long words short, even inside a character.
            words.append(found[1].decode(errors="replace"))
            values.append(found[2])
            at = found.end()
        if not words:
            raise InputError(f"{name} is cut short or damaged at vector {done + 1:,} of {count:,}")
        matrix = np.frombuffer(b"".join(values), "<f4").reshape(-1, width)
        if not (is_finite := np.isfinite(matrix)).all():
            raise InputError(
                f"{name}, vector {done + is_finite.all(axis=1).argmin() + 1} holds NaN or infinity"
            )
        yield Vectors(words, matrix)
        unread, done = unread[at:], done + len(words)
    if (unread + file.read(MAX_WORD_BYTES)).strip():
        raise InputError(f"{name} holds more than the {count:,} vectors that its header promises")


def _text_batches(file: IO[bytes], name: str) -> Iterator[Vectors]:
    blocks = (lines for lines in split_lines(file, name, None) if any(map(_trimmed, lines.texts)))
    if (first := next(blocks, None)) is None:
        return
    index, line = next((index, line) for index, line in enumerate(first.texts) if _trimmed(line))
    if header := HEADER.fullmatch(line):
        first.texts[index], width = "", _check_width(int(header[2]), name)
    else:
        place = f"{name}, line {first.first_number + index}"
        width = _check_width(len(_numbers(SEPARATOR.split(_trimmed(line))[1:], place)), place)
    count, is_wider, last_word = 0, True, ""
    for batch in in_threads(partial(_text_batch, name, width), chain([first], blocks)):
        count += len(batch.words)
        # A phrase such as "route 66" may end in a number, but not every word of a file.
        is_wider = is_wider and all(map(ENDS_IN_NUMBER.search, batch.words))
        if batch.words:
            last_word = batch.words[-1]
            yield batch
    if count and is_wider:
        raise InputError(f"{name} has more numbers after each word than the {width} that its header promises")
    # GloVe adds a last row for <unk>, which its header does not count.
    if header and int(header[1]) not in (count, count - (last_word == "<unk>")):
        raise InputError(f"{name} holds {count:,} vectors, but its header promises {int(header[1]):,}")


def _text_batch(name: str, width: int, lines: Lines) -> Vectors:
    """Compiled code reads the regular lines. The others are looked at one by one."""
    numbered = [pair for pair in enumerate(map(_trimmed, lines.texts), lines.first_number) if pair[1]]
    words, matrix = parse_rows([line for _, line in numbered], width)
    for index, (number, line) in enumerate(numbered):
        if not words[index]:
            place, parts = f"{name}, line {number}", SEPARATOR.split(line)
            if len(parts) == width and lines.texts[number - lines.first_number][0] in " \r":
                parts.insert(0, "")  # gensim writes a vector for the empty word, or a blank one, too.
            # A few of GloVe's words hold spaces, such as ". . .".
            if len(parts) <= width or (len(parts) > width + 1 and FRACTION.fullmatch(parts[-width - 1])):
                raise InputError(f"{place} has {len(parts) - 1} numbers after its word, not {width}")
            words[index], matrix[index] = " ".join(parts[:-width]), _numbers(parts[-width:], place)
    return Vectors(words, matrix)


def _trimmed(line: str) -> str:
    """Only ASCII spaces part the fields, since other tools let a word hold a no-break space."""
    return line.strip(" \t\r")


def _check_width(width: int, place: str) -> int:
    if not 1 <= width <= MAX_WIDTH:
        raise InputError(f"{place}: a word must be followed by 1 to {MAX_WIDTH:,} numbers, not {width:,}")
    return width


def _numbers(values: list[str], place: str) -> NDArray[np.float32]:
    try:
        with np.errstate(over="ignore"):
            row = np.array([value.replace(",", ".") for value in values], np.float32)
    except ValueError as error:
        raise InputError(f"{place} is not a word and its numbers: {str(error)[:80]}") from None
    if not np.isfinite(row).all():
        raise InputError(f"{place} holds NaN or infinity")
    return row
