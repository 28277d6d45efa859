"""Word vectors, and their files: word2vec (text or binary), GloVe, and fastText's `.vec`."""

import io
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError, SettingError
from nncore.text.reading import name_of, open_binary, split_lines
from nncore.text.tokenizers import Tokenizer

MAX_WIDTH = 65_536
MAX_WORD_BYTES = 1 << 16
FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")

HEADER = re.compile(r"\s*([0-9]{1,18})\s+([0-9]{1,18})\s*")
BINARY_START = re.compile(rb"([0-9]{1,18}) ([0-9]{1,18}) *\r?\n[^ \t]*[ \t]")
NUMBERS = re.compile(rb"[-+.,0-9eEnNaAiIfF \t]{3,}(\r|\n|$)")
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
        if word not in self.words:
            raise InputError(f"there is no vector for {word!r}")
        own, lengths = self.words.index(word), np.maximum(np.linalg.norm(self.matrix, axis=1), 1e-15)
        cosines = np.clip(self.matrix @ self.matrix[own] / (lengths * lengths[own]), -1, 1)
        order = np.argsort(-cosines, kind="stable")
        return [Neighbour(self.words[i], float(cosines[i])) for i in order[order != own][:k]]


def write_vectors(vectors: Vectors, file: IO[bytes], binary: bool = False) -> None:
    """Write word2vec's format, whose text form is also fastText's `.vec`. No digit of float32 is lost."""
    count, width = vectors.matrix.shape
    file.write(b"%d %d\n" % (count, width))
    template = b" ".join([b"%.9g"] * width)
    for word, row in zip(vectors.words, vectors.matrix, strict=True):
        values = row.astype("<f4").tobytes() if binary else template % tuple(row.tolist())
        file.write(b"%s %s\n" % (word.encode(errors="backslashreplace"), values))


def read_vectors(
    path: Path, wanted: Container[str] | None = None, lowercase: bool = False, encoding: str = "utf-8"
) -> Vectors:
    """The vectors in a file, compressed or not. Only those of `wanted` words are kept in memory.

    Words are normalised as by a tokenizer. Of several that become one, the first that needed no change
    wins, or else the first.
    """
    name, normalise = name_of(path), Tokenizer(lowercase=lowercase).normalise
    rows: dict[str, NDArray[np.float32]] = {}
    unchanged: set[str] = set()
    width = 0
    with open_binary(path) as opened:
        file = io.BufferedReader(opened, MAX_WORD_BYTES)  # type: ignore[type-var]
        entries = (
            _binary_entries(file, name)
            if _is_binary(file.peek(), name)
            else _text_entries(file, name, encoding)
        )
        for place, written, values, width in entries:  # noqa: B007
            word = normalise(written)
            if (wanted is None or word in wanted) and word not in (unchanged if word == written else rows):
                rows[word] = _numbers(values, place)
                if word == written:
                    unchanged.add(word)
    if not width:
        raise InputError(f"{name} holds no word vectors")
    return Vectors(list(rows), np.array(list(rows.values()), np.float32).reshape(-1, width))


class _Entry(NamedTuple):
    place: str
    word: str
    values: bytes | list[str]
    width: int


def _is_binary(start: bytes, name: str) -> bool:
    """Both forms begin with a header and a word. In the text form, digits follow."""
    if start.startswith(FASTTEXT_MAGIC):
        raise InputError(f"{name} is a fastText model; use the .vec file that comes with it")
    found = BINARY_START.match(start)
    if found is None or NUMBERS.match(start, found.end()):
        return False
    return re.search(rb"[^\t\n\r -~]", start[found.end() :][: 4 * int(found[2])]) is not None


def _binary_entries(file: IO[bytes], name: str) -> Iterator[_Entry]:
    count, width = map(int, file.readline().split())
    _check_width(width, name)
    for number in range(1, count + 1):
        word = bytearray()
        while (byte := file.read(1)) not in b" " and len(word) < MAX_WORD_BYTES:
            word += byte
        if len(values := file.read(4 * width)) < 4 * width or byte != b" ":
            raise InputError(f"{name} is cut short or damaged at vector {number:,} of {count:,}")
        # The word2vec tool cuts long words short, even inside a character.
        yield _Entry(f"{name}, vector {number}", word.lstrip(b"\n").decode(errors="replace"), values, width)
    if file.read(MAX_WORD_BYTES).strip():
        raise InputError(f"{name} holds more than the {count:,} vectors that its header promises")


def _text_entries(file: IO[bytes], name: str, encoding: str) -> Iterator[_Entry]:
    promised, count, width = None, 0, 0
    for lines in split_lines(file, name, encoding):
        for number, line in enumerate(lines.texts, lines.first_number):
            if not (line := line.strip(" \t\r")):
                continue
            if not width and (header := HEADER.fullmatch(line)):
                promised, width = int(header[1]), _check_width(int(header[2]), name)
                continue
            # Only ASCII spaces part the fields, since other tools let a word hold a no-break space.
            parts = SEPARATOR.split(line) if "\t" in line or "  " in line else line.split(" ")
            place = f"{name}, line {number}"
            width = width or _check_width(len(_numbers(parts[1:], place)), place)
            # A few of GloVe's words hold spaces, such as ". . .".
            if len(parts) <= width or (len(parts) > width + 1 and _is_number(parts[-width - 1])):
                raise InputError(f"{place} has {len(parts) - 1} numbers after its word, not {width}")
            count += 1
            yield _Entry(place, " ".join(parts[:-width]), parts[-width:], width)
    if promised not in (None, count):
        raise InputError(f"{name} holds {count:,} vectors, but its header promises {promised:,}")


def _check_width(width: int, place: str) -> int:
    if not 1 <= width <= MAX_WIDTH:
        raise InputError(f"{place}: a word must be followed by 1 to {MAX_WIDTH:,} numbers, not {width:,}")
    return width


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[-+]?\d*\.\d+(e[-+]?\d+)?", text) is not None


def _numbers(values: bytes | list[str], place: str) -> NDArray[np.float32]:
    try:
        with np.errstate(over="ignore"):
            row = (
                np.frombuffer(values, "<f4")
                if isinstance(values, bytes)
                else np.array([value.replace(",", ".") for value in values], np.float32)
            )
    except ValueError as error:
        raise InputError(f"{place} is not a word and its numbers: {str(error)[:80]}") from None
    if not np.isfinite(row).all():
        raise InputError(f"{place} holds NaN or infinity")
    return row
