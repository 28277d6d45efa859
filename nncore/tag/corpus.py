"""Tagged sentences for training, held as numbers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np

from nncore.errors import InputError, warn
from nncore.io.cells import shown
from nncore.tag.features import as_text
from nncore.tag.lexicon import BOUNDARY
from nncore.tag.reading import Block
from nncore.tag.schemes import TagSet, is_span_tag, scheme_of, type_of, types_of
from nncore.tag.settings import Scheme
from nncore.text.array_types import Integers
from nncore.text.ragged import GrowingRagged, Ragged
from nncore.text.vocabulary import from_utf8

MAX_TAGS = 20_000
MISSPELT_START = re.compile(r"B[_.:].+|b[-_].+|.+[-_]B")


class Numbering(dict[str, int]):
    """Gives a string the next number when it is first looked up.

    >>> Numbering().of([["a", "b"], ["a"]]).ids.tolist()
    [0, 1, 0]
    """

    def __missing__(self, key: str) -> int:
        return self.setdefault(key, len(self))

    def of(self, sentences: Sequence[Sequence[str]]) -> Ragged:
        ids = np.fromiter(map(self.__getitem__, chain.from_iterable(sentences)), np.int64)
        return Ragged.of_sizes(ids, list(map(len, sentences)))


@dataclass(frozen=True)
class TaggedCorpus:
    """Each sentence's numbers among `vocabulary`, and among `names`."""

    words: Ragged
    tags: Ragged
    vocabulary: list[str]
    names: list[str]
    first_places: list[str]
    """Where each of `names` first occurs."""
    has_numbers: bool

    @classmethod
    def read(cls, blocks: Iterable[Block], name: str) -> Self:
        vocabulary, names, words, tags = Numbering(), Numbering(), GrowingRagged(), GrowingRagged()
        places: list[str] = []
        has_numbers = True
        for block in blocks:
            has_numbers &= block.has_numbers or not any(block.tags)
            words.add(vocabulary.of(block.words))
            tags.add(found := names.of(block.tags))
            if len(names) > MAX_TAGS:
                raise InputError(
                    f"{name} has over {MAX_TAGS:,} different tags; name their column with --tag-column"
                )
            numbers, firsts = np.unique(found.ids, return_index=True)
            for at in firsts[numbers >= len(places)]:
                sentence = int(np.searchsorted(found.offsets, at, "right")) - 1
                places.append(block.place(sentence, at - found.offsets[sentence]))
        corpus = cls(words.finish(), tags.finish(), list(vocabulary), list(names), places, has_numbers)
        if not corpus.vocabulary:
            raise InputError(f"{name} has no tagged sentences")
        return corpus.take(np.flatnonzero(corpus.words.sizes))

    def take(self, sentences: Integers) -> Self:
        """These sentences, with a vocabulary of `BOUNDARY` and their own words, composed."""
        words = self.words.take(sentences)
        used, numbers = np.unique(words.ids, return_inverse=True)
        spellings = from_utf8(as_text([self.vocabulary[word] for word in used])).split("\n")[:-1]
        vocabulary = Numbering({BOUNDARY: 0})
        words = Ragged(vocabulary.of([spellings]).ids[numbers], words.offsets)
        return replace(self, words=words, tags=self.tags.take(sentences), vocabulary=list(vocabulary))

    def sentences(self) -> tuple[list[list[str]], list[list[str]]]:
        """The words and the tags as strings."""
        words, tags = (
            numbers.split(np.array(strings, object)[numbers.ids].tolist())
            for numbers, strings in ((self.words, self.vocabulary), (self.tags, self.names))
        )
        return words, tags

    def tag_set(self, scheme: Scheme, name: str) -> TagSet:
        """The classes to learn. One mistyped tag must not turn spans into plain tags in silence."""
        names, counts = self.names, np.bincount(self.tags.ids)
        if len(names) < 2 and not type_of(names[0]):
            raise InputError(
                f"every tag in {name} is {shown(names[0])}; name the tags' column with --tag-column"
            )
        odd = [number for number, tag in enumerate(names) if not is_span_tag(tag)]
        seems_spans = any(map(type_of, names)) and 2 * counts[odd].sum() < counts.sum()
        if odd and (seems_spans if scheme == "auto" else scheme != "plain"):
            raise InputError(
                f"{self.first_places[odd[0]]} has the tag {shown(names[odd[0]])}, which is neither O nor "
                "like B-PER; correct it, or give --scheme plain"
            )
        if scheme == "auto" and all(map(str.isdecimal, names)):
            warn("the tags are numbers, so they mark no spans; give their names with --tag-names")
        starts = list(filter(MISSPELT_START.fullmatch, names))
        if scheme == "auto" and odd and starts and "O" in map(str.upper, names):
            warn(f"tags such as {shown(starts[0])} mark no spans; for that, write them like B-PER and I-PER")
        scheme = scheme_of(self.tags, names) if scheme == "auto" else scheme
        labels = sorted(names, key=int if self.has_numbers else str) if scheme == "plain" else types_of(names)
        return TagSet(scheme, labels, self.has_numbers)
