"""Reads an ARPA file as a stream."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError, ModelFileError
from nncore.lm.count.arpa import DATA_LINE, KENLM_BINARY
from nncore.lm.count.arpa_parsing import CLOSING, OPENING, ORDINARY, UNUSABLE, parse_lines
from nncore.lm.count.building import Ngrams, build
from nncore.lm.count.trie import MAX_ORDER, Trie
from nncore.text.reading import MAX_LINE_CHARACTERS, open_binary
from nncore.text.vocabulary import END, SPECIAL_WORDS, START, UNKNOWN, Vocabulary
from nncore.text.word_table import WordTable
from nncore.threads import in_threads

CHUNK_BYTES = 1 << 20
COUNT_LINE = re.compile(rb"\s*ngram\s+(\d{1,9})\s*=\s*(\d{1,18})[ \t\r]*\n")
MISSING_UNKNOWN = -100.0
"""The log₁₀ probability that KenLM gives `<unk>` in a model that lacks it."""
QUOTED_BYTES = 80


class _Parsed(NamedTuple):
    """A run of lines from one section."""

    ngrams: Ngrams
    unnumbered: bytes
    """The ordinary words that have no number in the rows, with a space after each."""
    entries: int
    """How many n-grams the lines held, the unreachable ones included."""
    lines: int
    bad_line: bytes | None


def read_arpa(path: Path) -> tuple[Vocabulary, Trie]:
    """N-grams that no text can reach are left out: those with a marker inside, or a space in a word."""
    try:
        reader = _Reader(path)
        counts = reader.counts()
        vocabulary, unigrams, table, numbers = _unigrams(reader.section(1, counts[0], _parse), path)
        parse = partial(_parse_and_number, table, numbers)
        levels = [unigrams]
        for length, count in enumerate(counts[1:], 2):
            runs = reader.section(length, count, parse)
            if strays := next((run.unnumbered for run in runs if run.unnumbered), None):
                raise InputError(
                    f"{path}: {_quoted(strays.split()[0])} is in a {length}-gram, but is no 1-gram"
                )
            levels.append(_joined(runs))
        reader.finish()
    except InputError as error:
        raise ModelFileError(str(error)) from error
    try:
        return vocabulary, build(levels, vocabulary)
    except ValueError as error:
        raise ModelFileError(f"{path}: {error}") from error


class _Reader:
    """Goes through the parts of the file in turn, and counts its lines."""

    def __init__(self, path: Path) -> None:
        self._path, self._chunks, self._lines = path, _chunks(path), 0
        self._unread = next(self._chunks, b"")

    def counts(self) -> list[int]:
        """How many n-grams of each length the file promises."""
        head = self._unread
        if head.startswith(KENLM_BINARY):
            raise InputError(
                f"{self._path} is a KenLM binary file, which only KenLM reads; "
                "use the ARPA file that it was built from"
            )
        if (found := DATA_LINE.search(head)) is None:
            raise InputError(f"{self._path} is not an ARPA file: it has no \\data\\ line")
        counts: list[int] = []
        at = found.end()
        while (found := COUNT_LINE.match(head, at)) and int(found[1]) == len(counts) + 1:
            counts.append(int(found[2]))
            at = found.end()
        self._unread, self._lines = head[at:], head.count(b"\n", 0, at)
        if not counts:
            raise self._error("expected a count, such as 'ngram 1=100'", self._lines + 1)
        if len(counts) > MAX_ORDER:
            raise InputError(f"{self._path} has order {len(counts)}, and the most is {MAX_ORDER}")
        return counts

    def section(self, length: int, count: int, parse: Callable[[int, bytes], _Parsed]) -> list[_Parsed]:
        self._heading(b"\\%d-grams:" % length)
        runs = []
        for run in in_threads(partial(parse, length), self._body()):
            self._lines += run.lines
            if run.bad_line is not None:
                raise self._error(
                    f"expected a log probability of at most 0, {length} word{'s' * (length > 1)} and "
                    f"perhaps a back-off weight, not {_quoted(run.bad_line)}",
                    self._lines + 1,
                )
            runs.append(run)
        if (found := sum(run.entries for run in runs)) != count:
            cut = "" if self._unread else "; the file seems to be cut short"
            raise InputError(f"{self._path} promises {count:,} {length}-grams and has {found:,}{cut}")
        return runs

    def finish(self) -> None:
        self._heading(b"\\end\\")
        for _ in self._chunks:  # A compressed file's checksum comes last.
            pass

    def _heading(self, expected: bytes) -> None:
        line = b""
        while not line.strip():
            if not (unread := self._unread or next(self._chunks, b"")):
                raise InputError(f"{self._path} is cut short: it has no {expected.decode()} line")
            text = unread.lstrip()
            line, _, self._unread = text.partition(b"\n")
            self._lines += unread.count(b"\n", 0, len(unread) - len(self._unread))
        if line.strip() != expected:
            raise self._error(f"expected {expected.decode()}, not {_quoted(line)}", self._lines)

    def _body(self) -> Iterator[bytes]:
        """Runs of lines up to the next heading. There is at least one."""
        chunk = self._unread
        while not (ends := chunk.startswith(b"\\")) and (at := chunk.find(b"\n\\")) < 0:
            yield chunk
            if not (chunk := next(self._chunks, b"")):
                self._unread = b""
                return
        stop = 0 if ends else at + 1
        self._unread = chunk[stop:]
        yield chunk[:stop]

    def _error(self, problem: str, line: int) -> InputError:
        return InputError(f"{self._path}, line {line}: {problem}")


def _chunks(path: Path) -> Iterator[bytes]:
    """Whole lines, each with its line feed."""
    with open_binary(path) as file:
        while chunk := file.read(CHUNK_BYTES):
            rest = file.readline(MAX_LINE_CHARACTERS)
            if len(rest) == MAX_LINE_CHARACTERS and not chunk.startswith(KENLM_BINARY):
                raise InputError(f"{path} has a line of over {MAX_LINE_CHARACTERS:,} bytes")
            chunk += rest
            yield chunk if chunk.endswith(b"\n") else chunk + b"\n"


def _quoted(text: bytes) -> str:
    return f"'{text.strip()[:QUOTED_BYTES].expandtabs(1).decode(errors='backslashreplace')}'"


def _parse(length: int, text: bytes) -> _Parsed:
    """The rows hold the kind of each word."""
    room = len(text) // (2 * length + 2) + 1
    kinds, spelt = np.empty((room, length), np.int32), np.empty(len(text), np.uint8)
    probs, backoffs = np.empty(room, np.float32), np.empty(room, np.float32)
    rows, size, lines, failed = parse_lines(np.frombuffer(text, np.uint8), kinds, probs, backoffs, spelt)
    ngrams = Ngrams(kinds[:rows].copy(), probs[:rows].copy(), backoffs[:rows].copy())
    if failed:
        return _Parsed(ngrams, b"", rows, lines, text.split(b"\n")[lines])
    return _Parsed(ngrams, spelt[:size].tobytes(), rows, lines, None)


def _parse_and_number(table: WordTable, numbers: NDArray[np.int32], length: int, text: bytes) -> _Parsed:
    parsed = _parse(length, text)
    if parsed.bad_line is not None:
        return parsed
    ngrams, found = parsed.ngrams, table.look_up(parsed.unnumbered)
    rows = ngrams.rows
    rows[rows == ORDINARY] = numbers[found.tokens]
    closes = rows[:, -1] == CLOSING
    rows[rows[:, 0] == OPENING, 0], rows[closes, -1], ngrams.log10_backoffs[closes] = START, END, 0
    if rows.min(initial=0) < 0:
        reachable = (rows >= 0).all(axis=1)
        ngrams = Ngrams(rows[reachable], ngrams.log10_probs[reachable], ngrams.log10_backoffs[reachable])
    return parsed._replace(ngrams=ngrams, unnumbered=found.unseen_text)


def _joined(runs: list[_Parsed]) -> Ngrams:
    return Ngrams(*map(np.concatenate, zip(*(run.ngrams for run in runs), strict=True)))


def _unigrams(runs: list[_Parsed], path: Path) -> tuple[Vocabulary, Ngrams, WordTable, NDArray[np.int32]]:
    """The vocabulary, its unigrams, a table of the file's words, and their numbers in the vocabulary."""
    spelt = b"".join(run.unnumbered for run in runs)
    try:
        words = spelt.decode().split(" ")[:-1]
    except UnicodeDecodeError as error:
        word = spelt[spelt.rfind(b" ", 0, error.start) + 1 : spelt.find(b" ", error.start)]
        raise InputError(f"{path}: {_quoted(word)} is not UTF-8; convert the file, as with iconv") from None
    if repeated := [word for word, count in Counter(words).items() if count > 1]:
        raise InputError(f"{path} lists '{repeated[0]}' twice")
    unknown = "<unk>" if "<unk>" in words else "<UNK>"
    others = [word for word in words if word != "<unk>"]
    vocabulary = Vocabulary(word for word in others if word != unknown and word.split() == [word])
    table = WordTable(others)
    numbers = vocabulary.numbers([*SPECIAL_WORDS, *others]).astype(np.int32)
    numbers[numbers == UNKNOWN] = UNUSABLE
    numbers[table.look_up(f"{unknown} ".encode()).tokens] = UNKNOWN

    rows, probs, backoffs = _joined(runs)
    kinds = rows[:, 0]
    for kind, marker in ((OPENING, "<s>"), (CLOSING, "</s>")):
        if (kinds == kind).sum() != 1:
            raise InputError(f"{path} must list {marker} once among its 1-grams")
    kinds[kinds == ORDINARY] = numbers[table.look_up(spelt).tokens]
    known = kinds >= 0
    unigrams = Ngrams(
        np.arange(len(vocabulary), dtype=np.int32)[:, None],
        np.full(len(vocabulary), MISSING_UNKNOWN, np.float32),
        np.zeros(len(vocabulary), np.float32),
    )
    unigrams.log10_probs[kinds[known]], unigrams.log10_backoffs[kinds[known]] = probs[known], backoffs[known]
    unigrams.log10_probs[END] = probs[kinds == CLOSING].item()
    unigrams.log10_backoffs[START] = backoffs[kinds == OPENING].item()
    return vocabulary, unigrams, table, numbers
