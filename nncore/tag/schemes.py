"""Tags that mark spans, such as B-PER I-PER O, and the conversions between their schemes."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.tag.settings import Scheme
from nncore.text.array_types import Integers
from nncore.text.ragged import Ragged

OUTSIDE = "O"
SPAN_TAG = re.compile("([BIESLUM])(?:-(.+))?")
PREFIXES = {"iob1": "IIII", "bio": "BIIB", "bioes": "BIES", "bilou": "BILU", "bmes": "BMES"}
"""How each scheme marks a span's first, inner and last words, and a span of one word."""
FIRST, INNER, LAST, ONLY = range(ROLES := 4)


class Spans(NamedTuple):
    """(spans,) arrays: span s covers the words from `starts[s]` up to `stops[s]`."""

    starts: Integers
    stops: Integers
    types: Integers


def is_span_tag(tag: str) -> bool:
    return tag == OUTSIDE or SPAN_TAG.fullmatch(tag) is not None


def type_of(tag: str) -> str | None:
    """The type of span that a tag marks, which may be empty, or None for a tag that marks none."""
    return found[2] or "" if (found := SPAN_TAG.fullmatch(tag)) else None


def types_of(tags: Iterable[str]) -> list[str]:
    return sorted({kind for kind in map(type_of, tags) if kind is not None})


def find_spans(tags: Ragged, names: Sequence[str], types: Sequence[str]) -> Spans:
    """The spans in sentences of tag numbers, in any scheme. As in conlleval, a stray I starts a span.

    >>> tags = Ragged.of_sizes([1, 2, 0, 2, 2], [4, 1])
    >>> [part.tolist() for part in find_spans(tags, ["O", "B-PER", "I-PER"], ["PER"])]
    [[0, 3, 4], [2, 4, 5], [0, 0, 0]]
    """
    numbers = {kind: number for number, kind in enumerate(types)}
    kinds = np.array([numbers.get(type_of(name), -1) for name in names], np.int64)[tags.ids]  # type: ignore[arg-type]
    begins, ends = (
        np.array([name[0] in marks for name in names], bool)[tags.ids] for marks in ("BSU", "ELSU")
    )
    is_break = np.ones(len(kinds) + 1, bool)
    is_break[1:-1] = begins[1:] | ends[:-1] | (kinds[1:] != kinds[:-1])
    is_break[tags.offsets] = True
    starts, stops = (np.flatnonzero(edges & (kinds >= 0)) for edges in (is_break[:-1], is_break[1:]))
    return Spans(starts, stops + 1, kinds[starts])


def scheme_of(tags: Ragged, names: Sequence[str]) -> Scheme:
    """The scheme that these sentences are written in."""
    marks = {name[0] for name in names}
    is_typed = any(map(type_of, names))
    if not all(map(is_span_tag, names)) or not (is_typed or {"B", "I"} <= marks or {"B", "E"} <= marks):
        return "plain"
    if marks & set("LU"):
        return "bilou"
    if marks & set("MES"):
        return "bmes" if "M" in marks else "bioes"
    first_tags = tags.ids[find_spans(tags, names, types_of(names)).starts]
    return "iob1" if np.array([name[0] == "I" for name in names])[first_tags].mean() > 0.5 else "bio"


class TagSet:
    """The classes that the net tells apart, and the tags that stand for them.

    `labels` are plain tags, with a class each, or types of span. Whatever the scheme, a type has a class
    for each of the four roles, which is more accurate than B and I alone. Class 0 is then O.
    With `has_numbers`, the plain tags were integers in the training data.

    >>> TagSet("bio", ["PER"]).names
    ['O', 'B-PER', 'I-PER', 'I-PER', 'B-PER']
    """

    def __init__(self, scheme: Scheme, labels: Sequence[str], has_numbers: bool = False) -> None:
        self.scheme, self.labels, self.has_spans = scheme, list(labels), scheme != "plain"
        self.names = self._with_prefixes(PREFIXES[scheme]) if self.has_spans else self.labels
        self.has_numbers = has_numbers
        self._numbers = np.array([int(label) for label in labels if has_numbers], object)
        self._explicit_names = self._with_prefixes(PREFIXES["bioes"])
        self._names, self._b_names = (np.array(n, object) for n in (self.names, self._with_prefixes("BBBB")))

    def __len__(self) -> int:
        return len(self.names)

    def classes(self, tags: Ragged, names: Sequence[str]) -> Integers:
        """The class of each word, from its number among `names`. An unknown plain tag gives −1."""
        if not self.has_spans:
            numbers = {label: number for number, label in enumerate(self.labels)}
            return np.array([numbers.get(name, -1) for name in names], np.int64)[tags.ids]
        starts, stops, types = find_spans(tags, names, self.labels)
        spans = Ragged.of_sizes(np.zeros((stops - starts).sum()), stops - starts)
        classes, bases = np.zeros(len(tags.ids), np.int64), 1 + ROLES * types
        classes[spans.spread(starts) + spans.positions()] = spans.spread(bases) + INNER
        classes[starts] = bases + FIRST
        classes[stops - 1] = bases + np.where(stops - starts == 1, ONLY, LAST)
        return classes

    def spans(self, classes: Ragged) -> Spans:
        """The spans that legal classes mark. A plain tag marks its own word."""
        if self.has_spans:
            return find_spans(classes, self._explicit_names, self.labels)
        starts = np.arange(len(classes.ids))
        return Spans(starts, starts + 1, classes.ids)

    def tags(self, classes: Ragged) -> NDArray[np.object_]:
        """The tag of each word."""
        tags = self._names[classes.ids]
        if self.scheme == "iob1":  # B only parts two neighbouring spans of one type.
            starts, stops, types = self.spans(classes)
            touching = starts[1:][(starts[1:] == stops[:-1]) & (types[1:] == types[:-1])]
            touching = np.setdiff1d(touching, classes.offsets)
            tags[touching] = self._b_names[classes.ids[touching]]
        return tags

    def values(self, classes: Ragged) -> list[Any]:
        """The tag of each word, in the type that the training data had."""
        return (self._numbers[classes.ids] if self.has_numbers else self.tags(classes)).tolist()  # type: ignore[no-any-return]

    def _with_prefixes(self, prefixes: str) -> list[str]:
        return [
            OUTSIDE,
            *(f"{mark}-{label}" if label else mark for label in self.labels for mark in prefixes),
        ]
