"""Any data as blocks of sentences: CoNLL files, records with lists of tokens, raw text, or Python's lists."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from numbers import Integral
from typing import Any

import numpy as np

from nncore.errors import InputError
from nncore.io import formats, frames
from nncore.io.batches import BATCH_ROWS, Batch, ColumnBatch, Origin, picked
from nncore.io.cells import shown
from nncore.io.names import TEXT_NAMES, listed
from nncore.io.reading import ReadSettings, read_batches
from nncore.io.sources import Data, Source, sources_of
from nncore.tag import conll
from nncore.tag.settings import TAG_NAMES, WORD_NAMES, Columns, DataSettings

TOKENS, TAGS = WORD_NAMES[0], TAG_NAMES[0]


@dataclass
class Block:
    """The good records of `batch`: as `words`, with any `tags`, or else as raw `texts`."""

    batch: Batch
    words: Sequence[Sequence[str]] = ()
    tags: Sequence[Sequence[str]] = ()
    texts: Sequence[str] | None = None
    sentences: Sequence[conll.Sentence] = ()
    layout: conll.Layout | None = None
    """These two are a CoNLL file's. They include runs of lines with no words, which are no records."""
    has_numbers: bool = False
    """Whether the tags were integers with no names."""

    def place(self, sentence: int, word: int) -> str:
        """Where a word stands, for a message."""
        if self.layout is None:
            return self.batch.place(self.batch.good()[sentence])
        first_number, _, places, *_ = [found for found in self.sentences if found.words][sentence]
        return f"{self.batch.source.name}, line {first_number + places[word]}"


@dataclass(frozen=True)
class Reader:
    """`stored` are the columns that a model was trained on. With `known_tags`, the data is to be tagged."""

    settings: DataSettings
    stored: Columns = Columns()  # noqa: RUF009
    known_tags: Container[str] | None = None

    def read(self, data: Data) -> Iterator[Block]:
        return chain.from_iterable(map(self._source, sources_of(data)))

    def _source(self, source: Source) -> Iterator[Block]:
        if source.path is None and not frames.is_frame(source.values) and not hasattr(source.values, "read"):
            items = iter(source.values)
            first = list(islice(items, 1))
            source = replace(source, values=chain(first, items))
            if first and not isinstance(first[0], Mapping):
                origin = Origin(source, "dicts", self.settings.on_error)
                return map(
                    self._records, origin.finishing(_python_batches(source.values, origin, self.settings))
                )
        is_conll = self.settings.format == "conll"
        options = {name: vars(self.settings)[name] for name in ReadSettings.__dataclass_fields__}
        settings = ReadSettings(**options | {"format": "lines"} if is_conll else options)
        return self._batches(read_batches(source, settings, own_lines=True))

    def _batches(self, batches: Iterator[Batch]) -> Iterator[Block]:
        head, lines = [], list[str]()
        is_raw = self.known_tags is not None and self.settings.format == "lines"
        for batch in batches:
            head.append(batch)
            if not batch.is_plain:
                yield from map(self._records, chain(head, batches))
                return
            lines += batch.lines or ()
            if is_raw or (any(map(str.strip, lines)) and not _ends_inside_sentence(lines)):
                break
        if not head:
            return
        sample, source, batches = conll.Sample(lines), head[0].source, chain(head, batches)
        if self.known_tags is not None and not self._is_conll(sample, source, self.known_tags):
            yield from map(self._records, batches)
        elif sample.width:
            layout = sample.layout(source.name, self.settings, self.stored, self.known_tags)
            for sentences, batch in conll.read_sentences(batches, layout):
                yield self._conll(sentences, batch, layout)

    def _is_conll(self, sample: conll.Sample, source: Source, known_tags: Container[str]) -> bool:
        if self.settings.format != "auto":
            return self.settings.format == "conll"
        is_named = source.path is not None and formats.suffix_of(source.path) in conll.SUFFIXES
        return is_named or sample.is_conll(known_tags)

    def _conll(self, sentences: list[conll.Sentence], lines: Batch, layout: conll.Layout) -> Block:
        worded = [sentence for sentence in sentences if sentence.words]
        words, numbers = [found.words for found in worded], [found.first_number for found in worded]
        batch = ColumnBatch(lines.origin, numbers, {TOKENS: words}, before_pause=lines.before_pause)
        tags = [found.tags for found in worded]
        if names := self.settings.tag_names or self.stored.tag_names:
            named = {str(number): name for number, name in enumerate(names)}
            tags = [[named.get(tag, tag) for tag in own] for own in tags]
        return Block(batch, words, tags, None, sentences, layout)

    def _records(self, batch: Batch) -> Block:
        given, stored, is_labelled = self.settings, self.stored, self.known_tags is None
        usual = WORD_NAMES if is_labelled else (*WORD_NAMES, *chain(*TEXT_NAMES))
        name = _field(batch, "word", given.word_column, stored.word_column, usual)
        cells = batch.column(name)
        is_raw = any(isinstance(cell, str) for cell in cells) and not any(map(_is_list, cells))
        if is_raw and not is_labelled:
            texts = _checked(batch, name, _text)
            return Block(batch, texts=picked(texts, batch.good()))
        words = _checked(batch, name, _words)
        if not is_labelled:
            return Block(batch, picked(words, batch.good()))
        name = _field(batch, "tag", given.tag_column, stored.tag_column, TAG_NAMES)
        tag_names = given.tag_names or stored.tag_names
        tags = _checked(batch, name, lambda cell: _tags(cell, tag_names))
        for index in batch.good():
            if len(words[index]) != len(tags[index]):
                batch.reject(index, f"has {len(words[index])} words, but {len(tags[index])} tags")
        has_numbers = not tag_names and any(map(_are_numbers, batch.column(name)))
        return Block(batch, picked(words, batch.good()), picked(tags, batch.good()), has_numbers=has_numbers)


def _ends_inside_sentence(lines: list[str]) -> bool:
    """Whether a pipe has sent only comments or rows with tabs so far, and too few to judge by."""
    return len(lines) < conll.SAMPLE_LINES and all(
        "\t" in line or conll.COMMENT.match(line) for line in lines
    )


def _field(batch: Batch, role: str, given: str | None, stored: str | None, usual: Sequence[str]) -> str:
    wanted = [given] if given is not None else [*filter(None, [stored]), *usual]
    if (name := next(filter(None, map(batch.find, wanted)), None)) is None:
        raise InputError(
            f"{batch.place(0)} has no field {wanted[0]!r}, only {listed(batch.names)}; "
            f"name the list of {role}s with --{role}-column"
        )
    return name


def _checked(batch: Batch, name: str, convert: Callable[[Any], Any]) -> list[Any]:
    """A column's converted cells. The record of one that raises ValueError is bad."""
    cells = list(batch.column(name))
    for index in batch.good():
        try:
            cells[index] = convert(cells[index])
        except ValueError as error:
            batch.reject(index, f"has {error} in {name!r}")
    return cells


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)


def _are_numbers(cell: Any) -> bool:
    return _is_list(cell) and len(cell) > 0 and all(isinstance(tag, Integral) for tag in cell)


def _text(cell: Any) -> str:
    if not isinstance(cell, str):
        raise ValueError(f"{shown(cell)} and no text")
    return cell


def _words(cell: Any) -> Sequence[str]:
    if not _is_list(cell):
        raise ValueError(f"{shown(cell)} and no list")
    words = cell.tolist() if isinstance(cell, np.ndarray) else cell
    return words if set(map(type, words)) <= {str} else list(map(_text, words))


def _tags(cell: Any, names: Sequence[str]) -> Sequence[str]:
    """Without `names`, a number is a tag by itself."""
    if not _are_numbers(cell):
        return _words(cell)
    if names and (outside := [tag for tag in cell if not 0 <= tag < len(names)]):
        raise ValueError(f"the tag {outside[0]}, which is beyond the {len(names)} tag names,")
    return [names[tag] if names else str(int(tag)) for tag in cell]


def _python_batches(sentences: Iterator[Any], origin: Origin, settings: Columns) -> Iterator[Batch]:
    """Sentences that are each a list of (word, tag), or each a pair of a list of words and one of tags."""
    first, are_columns = 1, None
    while part := list(islice(sentences, BATCH_ROWS)):
        are_columns = all(map(_may_be_columns, part)) if are_columns is None else are_columns
        for number, sentence in enumerate(part, first):
            if not (_is_list(sentence) and all(map(_is_list, sentence))) or (
                are_columns and len(sentence) != 2
            ):
                raise TypeError(
                    f"sentence {number} is {shown(sentence)}; give a list of (word, tag) for each, "
                    "or (words, tags) for each, or a Path for a file"
                )
        words, tags = zip(*(part if are_columns else map(_as_columns, part)), strict=True)
        columns = {settings.word_column or TOKENS: words, settings.tag_column or TAGS: tags}
        yield ColumnBatch(origin, range(first, first + len(part)), columns)
        first += len(part)


def _may_be_columns(sentence: Any) -> bool:
    """A list of two tuples of two is a sentence of two words."""
    if not _is_list(sentence) or len(sentence) != 2:
        return False
    is_two_words = isinstance(sentence, list) and all(
        type(item) is tuple and len(item) == 2 for item in sentence
    )
    return not is_two_words


def _as_columns(sentence: Any) -> tuple[list[Any], list[Any]]:
    """As in CoNLL, the word is the first of an item and the tag is the last."""
    return [next(iter(item), None) for item in sentence], [item[-1] for item in sentence if len(item) > 1]
