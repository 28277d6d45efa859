"""Splits lines into tokens."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Literal, TypeAlias

TokenizerKind: TypeAlias = Literal["whitespace", "words", "chars"]

SENTENCE_MARKERS = ("<s>", "</s>")
SPACE = "▁"
"""The token that stands for the white space between words, in a model of characters."""

PATTERNS = {"words": r"<unk>|\w+(?:['’]\w+)*|\S", "chars": r"<unk>|\S"}


@dataclass(frozen=True)
class Tokenizer:
    """Brings text to Unicode's composed form (NFC), and splits it. White space is what `str.split` takes.

    A literal `<s>` or `</s>` is dropped, since the model marks the ends of sentences itself.

    >>> Tokenizer("words", lowercase=True).split("It's late, isn't it?")
    ["it's", 'late', ',', "isn't", 'it', '?']
    """

    kind: TokenizerKind = "whitespace"
    lowercase: bool = False

    def split(self, line: str) -> list[str]:
        line = unicodedata.normalize("NFC", line.lower() if self.lowercase else line).replace("\ufeff", "")
        tokens = line.split()
        if "s>" in line:
            tokens = [token for token in tokens if token not in SENTENCE_MARKERS]
        if self.kind == "whitespace":
            return tokens
        return _finder(self.kind)((SPACE if self.kind == "chars" else " ").join(tokens))

    def join(self, tokens: Iterable[str]) -> str:
        """Text that splits into these tokens."""
        return "".join(tokens).replace(SPACE, " ") if self.kind == "chars" else " ".join(tokens)


@cache
def _finder(kind: str) -> Callable[[str], list[str]]:
    import regex  # Unlike `re`, it keeps combining marks inside words.

    return regex.compile(PATTERNS[kind]).findall
