"""Reads an ARPA file as a stream.

It accepts comments before the data, spaces for tabs, CRLF, `-inf`, n-grams in any order, and pruning that
has removed an n-gram's suffix or context. As in KenLM, the first of two `</s>` is used, and `<UNK>` or else
`MISSING_UNKNOWN` stands in for a missing `<unk>`. It refuses a positive log probability, a repeated n-gram,
a wrong count, text that is not UTF-8, and CR line ends.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError, ModelFileError, warn
from nncore.io.lines import MAX_LINE_CHARACTERS, name_of, open_binary
from nncore.io.numerals import LINE_FEED
from nncore.io.unicode import composed
from nncore.lm.count.arpa import CR_DATA_LINE, DATA_LINE, KENLM_BINARY
from nncore.lm.count.arpa_parsing import UNUSABLE, keep_reachable, parse_lines
from nncore.lm.count.building import Ngrams, TrieBuilder, joined
from nncore.lm.count.trie import MAX_ORDER, Trie
from nncore.text.vocabulary import END, SPECIAL_WORDS, UNKNOWN, Vocabulary, from_utf8, join_words
from nncore.text.word_table import OPENING, WordTable
from nncore_jit.threads import in_threads

CHUNK_BYTES = 1 << 20
COUNT_LINE = re.compile(rb"\s*ngram\s+(\d{1,9})\s*=\s*(\d{1,18})[ \t\r]*\n")
MISSING_UNKNOWN = -100.0
"""The log₁₀ probability that KenLM gives `<unk>` in a model that lacks it."""
QUOTED_BYTES = 80


class _ParsedLines(NamedTuple):
    """A run of lines from one section."""

    ngrams: Ngrams
    entries: int
    """How many n-grams the lines held, the unreachable ones included."""
    lines: int
    problem: str | None
    """What is wrong with the line after them."""


def read_arpa(path: Path) -> tuple[Vocabulary, Trie]:
    """Read the file, less the n-grams that no text has: those with a marker inside, or a space in a word."""
    try:
        reader, table = _ArpaReader(path), WordTable(join_words(SPECIAL_WORDS))
        counts = reader.counts()
        unigrams = reader.section(1, counts[0], partial(map, partial(_parse, table, None, 1)))
        vocabulary, builder, numbers = _from_unigrams(unigrams, table, name_of(path))
        for length, count in enumerate(counts[1:], 2):
            parse = partial(in_threads, partial(_parse, table, numbers, length))
            builder.add(reader.section(length, count, parse))
        reader.finish()
        return vocabulary, builder.finish()
    except InputError as error:
        raise ModelFileError(str(error)) from error
    except ValueError as error:
        raise ModelFileError(f"{name_of(path)}: {error}") from error


class _ArpaReader:
    """Goes through the parts of the file in turn, and counts its lines."""

    def __init__(self, path: Path) -> None:
        self._name, self._chunks, self._lines = name_of(path), _chunks(path), 0
        self._unread = next(self._chunks, b"")

    def counts(self) -> list[int]:
        """How many n-grams of each length the file promises."""
        head = self._unread
        if head.startswith(KENLM_BINARY):
            raise InputError(
                f"{self._name} is a KenLM binary file, which only KenLM reads; "
                "use the ARPA file that it was built from"
            )
        if head.split(None, 1)[:1] == [b"iARPA"]:  # It looks the same, but its numbers mean something else.
            raise InputError(
                f"{self._name} is in IRSTLM's iARPA format; make ARPA of it with `compile-lm --text=yes`"
            )
        if (found := DATA_LINE.search(head)) is None:
            raise InputError(f"{self._name} is not an ARPA file: it has no \\data\\ line")
        counts: list[int] = []
        at = found.end()
        while (found := COUNT_LINE.match(head, at)) and int(found[1]) == len(counts) + 1:
            counts.append(int(found[2]))
            at = found.end()
        self._unread, self._lines = head[at:], head.count(b"\n", 0, at)
        if not counts:
            raise self._error("expected a count, such as 'ngram 1=100'", self._lines + 1)
        if len(counts) > MAX_ORDER:
            raise InputError(f"{self._name} has order {len(counts)}, and the most is {MAX_ORDER}")
        return counts

    def section(
        self, length: int, count: int, parse: Callable[[Iterable[bytes]], Iterable[_ParsedLines]]
    ) -> Ngrams:
        self._heading(b"\\%d-grams:" % length)
        runs = []
        for run in parse(self._body()):
            self._lines += run.lines
            if run.problem is not None:
                raise self._error(run.problem, self._lines + 1)
            runs.append(run)
        if (found := sum(run.entries for run in runs)) != count:
            cut = "" if self._unread else "; the file seems to be cut short"
            raise InputError(f"{self._name} promises {count:,} {length}-grams and has {found:,}{cut}")
        return joined([run.ngrams for run in runs])

    def finish(self) -> None:
        self._heading(b"\\end\\")
        for _ in self._chunks:  # A compressed file's checksum comes last.
            pass

    def _heading(self, expected: bytes) -> None:
        line = b""
        while not line.strip():
            if not (unread := self._unread or next(self._chunks, b"")):
                raise InputError(f"{self._name} is cut short: it has no {expected.decode()} line")
            text = unread.lstrip()
            line, _, self._unread = text.partition(b"\n")
            self._lines += unread.count(b"\n", 0, len(unread) - len(self._unread))
        if line.strip() != expected:
            raise self._error(f"expected {expected.decode()}, not {_quoted(line)}", self._lines)

    def _body(self) -> Iterator[bytes]:
        """Runs of lines up to the next heading. There is at least one."""
        chunk = self._unread
        while not (ends := chunk.startswith(b"\\")) and (at := _before_heading(chunk)) < 0:
            yield chunk
            if not (chunk := next(self._chunks, b"")):
                self._unread = b""
                return
        stop = 0 if ends else at + 1
        self._unread = chunk[stop:]
        yield chunk[:stop]

    def _error(self, problem: str, line: int) -> InputError:
        return InputError(f"{self._name}, line {line}: {problem}")


def _before_heading(chunk: bytes) -> int:
    """The first line feed that a backslash follows, or a negative number. One byte is quicker to find."""
    at = chunk.find(b"\\", 1)
    while at > 0 and chunk[at - 1] != LINE_FEED:
        at = chunk.find(b"\\", at + 1)
    return at - 1


def _chunks(path: Path) -> Iterator[bytes]:
    """Whole lines, each with its line feed."""
    with open_binary(path) as file:
        while chunk := file.read(CHUNK_BYTES):
            if b"\n" not in chunk and CR_DATA_LINE.search(chunk):
                raise InputError(
                    f"{name_of(path)} ends its lines in a carriage return (CR) alone; "
                    "make them line feeds, as with tr '\\r' '\\n'"
                )
            rest = file.readline(MAX_LINE_CHARACTERS)
            if len(rest) == MAX_LINE_CHARACTERS and not chunk.startswith(KENLM_BINARY):
                raise InputError(f"{name_of(path)} has a line of over {MAX_LINE_CHARACTERS:,} bytes")
            chunk += rest
            yield chunk if chunk.endswith(b"\n") else chunk + b"\n"


def _quoted(text: bytes) -> str:
    return f"'{text.strip()[:QUOTED_BYTES].expandtabs(1).decode(errors='backslashreplace')}'"


def _parse(table: WordTable, numbers: NDArray[np.int32] | None, length: int, text: bytes) -> _ParsedLines:
    """Without `numbers`, the words are added to the table, and the rows keep its numbering."""
    capacity = len(text) // (2 * length + 2) + 1
    if numbers is None:
        table.reserve(text.count(b"\n"), len(text))
    rows, (probs, backoffs) = np.empty((capacity, length), np.int32), np.empty((2, capacity), np.float32)
    entries, lines, failed, unseen = parse_lines(text, table.arrays, numbers is None, rows, probs, backoffs)
    problem = None
    if unseen:
        problem = f"{_quoted(text[unseen:].split(None, 1)[0])} is in a {length}-gram, but is no 1-gram"
    elif failed:
        line = text.split(b"\n")[lines]
        problem = (
            f"expected a log probability of at most 0, {length} word{'s' * (length > 1)} and "
            f"perhaps a back-off weight, not {_quoted(line)}"
        )
    kept = entries if numbers is None else keep_reachable(numbers, rows[:entries], probs, backoffs)
    ngrams = Ngrams(rows[:kept].view(np.uint32).copy(), probs[:kept].copy(), backoffs[:kept].copy())
    return _ParsedLines(ngrams, entries, lines, problem)


def _from_unigrams(
    unigrams: Ngrams, table: WordTable, name: str
) -> tuple[Vocabulary, TrieBuilder, NDArray[np.int32]]:
    """The vocabulary, a builder that has its unigrams, and its number for each word of the table."""
    if len(ends := np.flatnonzero(unigrams.rows[:, 0] == END)) > 1:  # A common wav2vec2 recipe adds one.
        warn(f"{name} lists </s> {len(ends)} times among its 1-grams; the first is used, as in KenLM")
        unigrams = Ngrams._make(np.delete(column, ends[1:], axis=0) for column in unigrams)
    listed, spelt = unigrams.rows[:, 0].view(np.int32), table.spell(np.arange(len(table)))
    try:
        words = _composed_words(from_utf8(spelt))
    except UnicodeDecodeError as error:
        word = spelt[spelt.rfind(b" ", 0, error.start) + 1 : spelt.find(b" ", error.start)]
        raise InputError(f"{name}: {_quoted(word)} is not UTF-8; convert the file, as with iconv") from None
    for number, marker in ((OPENING, "<s>"), (END, "</s>")):
        if np.count_nonzero(listed == number) != 1:
            raise InputError(f"{name} must list {marker} once among its 1-grams")
    times = np.bincount(listed[listed != OPENING], minlength=len(words))
    if times.max() > 1:
        raise InputError(f"{name} lists '{words[times.argmax()]}' twice")

    unknown = "<unk>" if times[UNKNOWN] else "<UNK>"
    others = words[len(SPECIAL_WORDS) :]
    vocabulary = Vocabulary(word for word in others if word != unknown and word.split() == [word])
    numbers = vocabulary.numbers(words).astype(np.int32)
    numbers[numbers == UNKNOWN] = UNUSABLE
    if unknown in words:
        numbers[words.index(unknown)] = UNKNOWN

    probs = np.full(len(vocabulary), MISSING_UNKNOWN, np.float32)
    backoffs = np.zeros_like(probs)
    usable = (listed != OPENING) & (numbers[listed] != UNUSABLE)
    places = numbers[listed[usable]]
    probs[places], backoffs[places] = unigrams.log10_probs[usable], unigrams.log10_backoffs[usable]
    backoffs[END] = unigrams.log10_backoffs[listed == OPENING].item()
    return vocabulary, TrieBuilder(vocabulary, probs, backoffs), numbers


def _composed_words(spelt: str) -> list[str]:
    """The words, which each end in a space, in the composed form that a tokenizer gives to text.

    Where two would become one, the word that is already composed wins, or else the first.
    """
    words = spelt.split(" ")[:-1]
    if not unicodedata.is_normalized("NFC", spelt):
        taken = set(words)
        for index, word in enumerate(words):
            if (usual := composed(word)) not in taken:
                words[index] = usual
                taken.add(usual)
    return words
