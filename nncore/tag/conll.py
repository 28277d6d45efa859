"""CoNLL-U and other files with a word on each line, and a blank line after each sentence.

Columns get their names from a header or from `# global.columns`. A `-DOCSTART-` line ends a sentence. It
gets no tag, and nor do comments, multiword ranges and empty nodes.
"""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from nncore.errors import InputError
from nncore.io.batches import Batch
from nncore.io.cells import shown
from nncore.io.names import folded, listed
from nncore.tag.schemes import is_span_tag
from nncore.tag.settings import TAG_NAMES, WORD_NAMES, Columns

CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
SUFFIXES = (".conll", ".conllu", ".conllup", ".conllx", ".iob", ".iob2", ".bio", ".bioes", ".bmes")
SAMPLE_LINES = 5_000
MAX_MEAN_LETTERS = 12
"""Longer lines without spaces are taken for raw text, such as Chinese."""
MIN_SPACED_ROWS = 20
"""Fewer lines of raw text may have the same number of words by chance."""
BLANKS = frozenset(["_", "-", ""])
WORD_ID = re.compile(r"\d+([-.]\d+)?")
"""A number, or a multiword range such as 3-4, or an empty node such as 5.1. The last two have no tag."""
COMMENT = re.compile(r"#\s*[\w.:-]+( id)? ?= |# (id|newdoc|newpar)\b|#(begin|end) document")
GLOBAL_COLUMNS, DOCUMENT_START = "# global.columns =", "-DOCSTART-"


def cells_of(line: str) -> list[str]:
    """A line with tabs may have spaces in its words. No other white space ever parts cells."""
    return line.rstrip("\t ").split("\t") if "\t" in line else _between_spaces(line)


def _between_spaces(line: str) -> list[str]:
    return list(filter(None, line.replace("\t", " ").split(" ")))


class Layout(NamedTuple):
    """Columns count from 0. A `tag` equal to the `width` is a column still to be added."""

    width: int
    word: int
    tag: int
    is_numbered: bool
    header: str | None


class Sample:
    """The top of a file, from which its layout is worked out."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines = lines[:SAMPLE_LINES]
        rows = [cells_of(line) for line in lines if line.strip("\t ") and not line.startswith(DOCUMENT_START)]
        rows = [row for row in rows if row[0][:1] != "#"] or rows
        self.width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
        self._top = rows[0] if rows else []
        top = list(map(folded, self._top))
        self.has_header = not (set(top).isdisjoint(WORD_NAMES) or set(top).isdisjoint(TAG_NAMES))
        self.rows = [row for row in rows[self.has_header :] if len(row) == self.width]
        self._is_regular = len(self.rows) >= 0.9 * (len(rows) - self.has_header)
        self.is_numbered = self.width > 1 and self._share(0, WORD_ID.fullmatch) > 0.9
        declared = [line for line in lines[:1] if line.startswith(GLOBAL_COLUMNS)]
        self.names: Sequence[str] = (
            top if self.has_header else CONLLU * (self.is_numbered and self.width == 10)
        )
        if declared:
            self.names = declared[0].removeprefix(GLOBAL_COLUMNS).lower().split()

    def is_conll(self, known_tags: Container[str]) -> bool:
        """Whether these are columns, and not raw text."""
        if not (self.rows and self._is_regular):
            return False
        if self.width == 1:
            is_short = sum(len(row[0]) for row in self.rows) < MAX_MEAN_LETTERS * len(self.rows)
            return is_short and "" in self._lines
        has_tags = any(self._holds(column, known_tags) for column in range(1, self.width))
        is_table = len(self.rows) >= MIN_SPACED_ROWS or any("\t" in line for line in self._lines)
        return has_tags or (is_table and "" in self._lines)

    def layout(self, name: str, given: Columns, stored: Columns, known_tags: Container[str] | None) -> Layout:
        """With `known_tags`, the tags are to be written, and no column of other values may be lost."""
        word = self._chosen(name, given.word_column, stored.word_column, WORD_NAMES, range(self.width))
        has_tags_first = self.width == 2 and self._marks_spans(0) and not self._marks_spans(1)
        word = int(self.is_numbered or has_tags_first) if word is None else word
        others = [column for column in range(self.width + (known_tags is not None)) if column != word]
        tag = self._chosen(name, given.tag_column, stored.tag_column, TAG_NAMES, others)
        if has_tags_first and word == 1 and given.tag_column is None:
            tag = 0
        elif tag is None or (given.tag_column is None and not self.names and tag < word):
            tag = self._guessed_tag(word, is_written=known_tags is not None)
        if known_tags is None and tag == self.width:
            raise InputError(f"{name} has no column of tags after its words")
        is_named = given.tag_column is not None or stored.tag_column in self.names
        if known_tags is not None and not (is_named or tag == self.width or self._holds(tag, known_tags)):
            tag = self.width
        header = (
            next(line for line in self._lines if cells_of(line) == self._top) if self.has_header else None
        )
        return Layout(self.width, word, tag, self.is_numbered and word > 0, header)

    def _chosen(
        self, name: str, given: str | None, stored: str | None, usual: Sequence[str], allowed: Sequence[int]
    ) -> int | None:
        columns = {str(column + 1): column for column in allowed}
        columns |= {title: column for column, title in enumerate(self.names) if column in allowed}
        if given is not None and folded(given) not in columns:
            raise InputError(
                f"{name} cannot use the column {shown(given)}; choose from {listed(list(columns))}"
            )
        wanted = (folded(title) for title in (given, stored, *usual) if title is not None)
        return next((columns[title] for title in wanted if title in columns), None)

    def _guessed_tag(self, word: int, is_written: bool) -> int:
        """A column of span tags, or else the last. In numbered files, notes and inner spans come later."""
        later = range(word + 1, self.width)
        found = [column for column in later if self._marks_spans(column)]
        if is_written and not found:
            found = [column for column in later if self._share(column, BLANKS.__contains__) == 1]
        return found[0 if self.is_numbered else -1] if found else max(later, default=self.width)

    def _marks_spans(self, column: int) -> bool:
        return self._share(column, is_span_tag) > 0.9

    def _holds(self, column: int, tags: Container[str]) -> bool:
        """Whether a column holds mostly these tags, or is left blank for them."""
        return self._share(column, lambda cell: cell in tags or cell in BLANKS) > 0.5

    def _share(self, column: int, test: Callable[[str], object]) -> float:
        return sum(bool(test(row[column])) for row in self.rows) / max(1, len(self.rows))


class Sentence(NamedTuple):
    """A sentence's lines, with its comments and the blank line after it. It may have no words."""

    first_number: int
    lines: list[str]
    places: list[int]
    """The index in `lines` of each word."""
    words: list[str]
    tags: list[str]

    def filled(self, tags: Iterable[str], layout: Layout) -> str:
        """The text, with these tags."""
        lines, width, column = self.lines.copy(), layout.width, layout.tag
        for place, tag in zip(self.places, tags, strict=True):
            cells = _row(line := lines[place], width)
            cells[column : column + 1] = [tag]
            lines[place] = ("\t" if "\t" in line or width == 1 else " ").join(cells)
        return "\n".join([*lines, ""])


def read_sentences(batches: Iterable[Batch], layout: Layout) -> Iterator[tuple[list[Sentence], Batch]]:
    """The sentences that end in each batch of lines, and that batch. With a bad line, all of one is bad."""
    lines: list[str] = []
    first_number, is_bad, batch = 1, False, None
    for batch in batches:
        sentences = []
        for index, line in enumerate(batch.lines or ()):
            lines.append(line)
            if not line.strip("\t ") or line.startswith(DOCUMENT_START):
                if index in batch.skipped:  # It could not be decoded.
                    is_bad = True
                    continue
                sentences += [] if is_bad else _parsed(first_number, lines, layout, batch)
                first_number, lines, is_bad = first_number + len(lines), [], False
        yield sentences, batch
    if batch is not None and lines and not is_bad:
        yield _parsed(first_number, lines, layout, batch), batch


def _parsed(first_number: int, lines: list[str], layout: Layout, batch: Batch) -> list[Sentence]:
    """The sentence, or none if it is bad and may be skipped."""
    width, word, tag, is_numbered, header = layout
    sentence = _, _, places, words, tags = Sentence(first_number, lines, [], [], [])
    number, has_tabs = 0, any("\t" in line for line in lines)
    for place, line in enumerate(lines if lines[-1].strip("\t ") else lines[:-1]):
        cells = _row(line, width)
        if line[0] == "#":  # It may as well be a hashtag, or the word # itself.
            is_misfit = line[1:2] == " " and (len(cells) != width or (has_tabs and "\t" not in line))
            if is_numbered or (not words and (is_misfit or COMMENT.match(line))):
                continue
        if line == header or line.startswith(DOCUMENT_START):
            continue
        if len(cells) != width:
            problem = f"has {len(cells)} column{'s' * (len(cells) > 1)}, and the other rows have {width}"
        elif is_numbered and not cells[0].isdecimal():
            if WORD_ID.fullmatch(cells[0]):
                continue
            problem = "does not begin with its word's number, as the other rows do"
        elif is_numbered and number > (number := int(cells[0])):
            problem = "starts its words' numbers again, with no blank line before it"
        elif not cells[word] or (tag < width and not cells[tag].strip(" ")):
            problem = "has an empty cell for its word or its tag"
        else:
            places.append(place)
            words.append(cells[word].strip(" ") or cells[word])
            tags.append(cells[tag].strip(" ") if tag < width else "")
            continue
        batch.origin.report(
            InputError(f"{batch.source.name}, line {first_number + place} {problem}: {shown(line)}")
        )
        return []
    return [sentence]


def _row(line: str, width: int) -> list[str]:
    """`cells_of`, for a line that should have this many. Some files mix tabs and spaces."""
    cells = line.rstrip("\t ").split("\t")
    return cells if len(cells) == width else _between_spaces(line)
