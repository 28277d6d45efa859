"""Splits raw text into sentences and words, as far as it can in the way of a tagger's training text."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
LETTERS = rf"[^\W{UNSPACED}]+"
PATTERN = r"""
    (?:https?://|www\.)\S*[\w/]
  | (?<![\w.+-])[\w.+-]++@\w[\w-]*(?:\.\w[\w-]*)+
  | (?<!\w)[@\#]{letters}
  | \d+(?:[.,:/]\d+)+
  | (?:\p{{L}}\.){{2,}}
  | (?P<word>{letters}(?:[{joiners}]{letters})*)(?P<stop>\.(?!\.))?
  | (?P<unspaced>[{unspaced}]+)
  | [.!?]+ | -+ | [:;]-?[()DP](?!\w)
  | (?![\s\ufeff])\X
"""
FULL_STOPS = frozenset(".!?…。！？।؟")
APOSTROPHE = regex.compile("['’]")
MAX_PIECE = 16
"""The longest word that is looked for in text without spaces."""


Token: TypeAlias = tuple[int, int]
"""Where a word starts and stops in its text."""


class WordSplitter:
    """`counts` says how often each word occurred in training.

    >>> splitter = WordSplitter({"n't": 9, "Dr.": 3})
    >>> text = "Dr. Ng isn't in. Call!"
    >>> [[text[start:stop] for start, stop in sentence] for sentence in splitter.sentences(text)]
    [['Dr.', 'Ng', 'is', "n't", 'in', '.'], ['Call', '!']]
    """

    def __init__(self, counts: Mapping[str, int]) -> None:
        self._counts = counts
        hyphenated = sum(count for word, count in counts.items() if "-" in word[1:-1] and word[-1].isalpha())
        joiners = "'’" + r"\-" * (2 * hyphenated >= counts.get("-", 0))
        self._pattern = regex.compile(
            PATTERN.format(letters=LETTERS, joiners=joiners, unspaced=UNSPACED), regex.X
        )

    def sentences(self, text: str) -> list[list[Token]]:
        """A sentence ends at a line's end, and at a full stop that no lower-case letter follows."""
        sentences: list[list[Token]] = []
        end, follows_stop = 0, False
        for token in self._tokens(text):
            first, gap = text[token[0]], text[end : token[0]]
            if (
                not sentences
                or "\n" in gap
                or (follows_stop and not first.islower() and (gap or first.isalpha()))
            ):
                sentences.append([])
            sentences[-1].append(token)
            end, follows_stop = token[1], first in FULL_STOPS
        return sentences

    def _tokens(self, text: str) -> Iterator[Token]:
        for found in self._pattern.finditer(text):
            start, stop = token = found.span()
            if (kind := found.lastgroup) is None or (kind == "word" and text[start:stop].isalnum()):
                yield token
            elif kind == "unspaced":
                yield from self._longest_matches(text, start, stop)
            elif kind == "stop" and self._count(found[0]) <= self._count(found["word"]):
                yield from self._without_clitic(text, start, stop - 1)
                yield stop - 1, stop
            else:
                yield from self._without_clitic(text, start, stop)

    def _without_clitic(self, text: str, start: int, stop: int) -> list[Token]:
        """Split off a known piece with an apostrophe, such as n't or l', if it is commoner than the whole."""
        if (mark := APOSTROPHE.search(text, start, stop)) is None:
            return [(start, stop)]
        at = mark.start()
        pieces = {stop: text[start:stop], at: text[at:stop], at + 1: text[start : at + 1]}
        if at - 1 > start:
            pieces[at - 1] = text[at - 1 : stop]
        cut = max(pieces, key=lambda place: self._count(pieces[place].replace("’", "'").lower()))
        return [(start, stop)] if cut == stop else [(start, cut), (cut, stop)]

    def _longest_matches(self, text: str, start: int, stop: int) -> Iterator[Token]:
        while start < stop:
            ends = range(min(stop, start + MAX_PIECE), start, -1)
            end = next((end for end in ends if text[start:end] in self._counts), start + 1)
            yield start, end
            start = end

    def _count(self, word: str) -> int:
        return self._counts.get(word, 0)
