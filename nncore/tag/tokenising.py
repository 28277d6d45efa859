"""Splits raw text into sentences and words, as far as it can in the way of a tagger's training text."""

import re
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import regex

from nncore.io.unicode import composed

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
LETTER = rf"[^\W{UNSPACED}]"
PATTERN = r"""
    (?:https?://|www\.)[^\s{unspaced}\u3000-\u303f\uff00-\uffef]*(?![{unspaced}])[\w/]
  | (?<!{letter}|[.+-])(?:{letter}|[.+-])++@{letters}(?:-+{letters})*(?:\.{letters}(?:-+{letters})*)+
  | (?<!\w)[@\#]{letters}
  | \d+(?:[.,:/٫٬]\d+)+
  | (?:\p{{L}}\.){{2,}}
  | (?P<word>{letters}(?:[{joiners}]{letters})*)(?P<stop>\.(?!\.))?
  | (?P<unspaced>(?:[{unspaced}]\p{{M}}*)+)
  | [.!?]+ | -+ | [:;]-?[()DP](?!\w)
  | (?![\s\ufeff])\X
"""
FULL_STOPS = frozenset(".!?…。！？।؟")
CLOSERS = frozenset("\"'’”»«“)]）」』")
"""Straight after a full stop, these still belong to its sentence."""
LINE = re.compile("[^\n\r\f\x85\u2028\u2029]+")
PLAIN_OR_RUN = re.compile(r"[A-Za-z]++(?=[,;:!?)\"]*+(?!\S))|[,.](?!\S)|(?P<run>\S+)")
GRAPHEME = regex.compile(r"\X")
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
            PATTERN.format(letter=LETTER, letters=f"{LETTER}+", joiners=joiners, unspaced=UNSPACED), regex.X
        )

    def sentences(self, text: str) -> list[list[Token]]:
        """A sentence ends at a line's end, and at a full stop with no initial before or lower case after."""
        sentences: list[list[Token]] = []
        for line in LINE.finditer(text):
            sentence: list[Token] = []
            follows_stop = follows_initial = False
            for token in self._tokens(text, *line.span()):
                first = text[token[0]]
                if follows_stop:
                    is_joined = token[0] == sentence[-1][1]
                    follows_stop = is_joined and first in CLOSERS
                    if not first.islower() and (not is_joined or first.isalpha()):
                        sentences.append(sentence)
                        sentence = []
                sentence.append(token)
                if first in FULL_STOPS:
                    follows_stop = not (follows_initial and first == ".")
                follows_initial = first.isupper() and token[1] - token[0] == 1
            sentences += [sentence] if sentence else []
        return sentences

    def _tokens(self, text: str, start: int, stop: int) -> Iterator[Token]:
        """Most tokens are plain, and `re` finds those several times faster than the whole pattern would."""
        for found in PLAIN_OR_RUN.finditer(text, start, stop):
            if found.lastgroup is None:
                yield found.span()
            else:
                yield from self._tokens_of_run(text, *found.span())

    def _tokens_of_run(self, text: str, start: int, stop: int) -> Iterator[Token]:
        for found in self._pattern.finditer(text, start, stop):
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
        """No cut parts a letter from its marks."""
        cuts, first = [start, *(found.end() for found in GRAPHEME.finditer(text, start, stop))], 0
        while first < len(cuts) - 1:
            ends = range(min(len(cuts) - 1, first + MAX_PIECE), first, -1)
            end = next((end for end in ends if self._count(text[cuts[first] : cuts[end]])), first + 1)
            yield cuts[first], cuts[end]
            first = end

    def _count(self, word: str) -> int:
        return self._counts.get(composed(word), 0)
