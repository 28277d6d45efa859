"""Splits lines into tokens."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nncore.io.unicode import composed
from nncore.text.detokenising import detokenise
from nncore.text.settings import TextSettings, TokenizerKind
from nncore.text.splitting import GAP, split_finer
from nncore.text.subwords import Subwords
from nncore.text.vocabulary import utf8
from nncore_jit.threads import shared_property

SENTENCE_MARKERS = ("<s>", "</s>")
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
    sentencepiece: bytes = field(default=b"", repr=False)
    """The bytes of a SentencePiece model file, for that kind."""

    def __post_init__(self) -> None:
        if (self.kind == "sentencepiece") != bool(self.sentencepiece):
            raise ValueError(
                "the sentencepiece tokenizer needs a SentencePiece model, and no other takes one"
            )

    @shared_property
    def subwords(self) -> Subwords:
        return Subwords(self.sentencepiece)

    def normalise(self, text: str) -> str:
        text = text.replace("\ufeff", "")
        return composed(text.lower() if self.lowercase else text)

    def split(self, line: str) -> list[str]:
        tokens = _between_spaces(self.normalise(line))
        if self.kind == "whitespace":
            return tokens
        if self.kind == "sentencepiece":
            return self.subwords.split(tokens)
        return _finder(self.kind)((GAP if self.kind == "chars" else " ").join(tokens))

    def spaced(self, lines: Sequence[str]) -> bytes:
        """The lines as compiled code takes them: UTF-8, with ASCII white space between the tokens.

        Each line ends in a line feed. Sentence markers may be left in.

        >>> Tokenizer().spaced(["a\\u00a0b", "c\\nd"])
        b'a b\\nc d\\n'
        """
        if self.kind == "sentencepiece":
            return utf8(self.subwords.spaced([_between_spaces(self.normalise(line)) for line in lines]))
        text = "\n".join([*lines, ""])
        if text.count("\n") != len(lines):
            return self.spaced([line.replace("\n", " ") for line in lines])
        if text.isascii():
            text = text.lower() if self.lowercase else text
        else:
            # One character that may need composing slows down the whole of its string.
            text = "\n".join([*map(self.normalise, lines), ""])
            for space in _wide_spaces():
                text = text.replace(space, " ")
        return utf8(text) if self.kind == "whitespace" else split_finer(utf8(text), self.kind == "chars")

    def spaced_line(self, line: str) -> bytes:
        """`spaced` for one line, with a short cut for the commonest case."""
        if not isinstance(line, str):
            raise TypeError(f"the text must be a str, not {type(line).__name__}")
        if self.kind == "whitespace" and line.isascii():
            return ((line.lower() if self.lowercase else line).replace("\n", " ") + "\n").encode()
        return self.spaced([line])

    def join(self, tokens: Iterable[str]) -> str:
        """Text that splits into these tokens, with ordinary spacing."""
        if self.kind == "sentencepiece":
            return self.subwords.join(tokens)
        if self.kind == "words":
            return detokenise(list(tokens))
        return "".join(tokens).replace(GAP, " ") if self.kind == "chars" else " ".join(tokens)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """What a model file must hold of the tokenizer, beside its settings."""
        return {"sentencepiece": np.frombuffer(self.sentencepiece, np.uint8)} if self.sentencepiece else {}

    @classmethod
    def from_arrays(cls, settings: TextSettings, arrays: Mapping[str, NDArray[Any]]) -> Self:
        stored = arrays["sentencepiece"].tobytes() if settings.tokenizer == "sentencepiece" else b""
        return cls(settings.stated_tokenizer, settings.lowercase, stored)


def _between_spaces(line: str) -> list[str]:
    tokens = line.split()
    return [token for token in tokens if token not in SENTENCE_MARKERS] if "s>" in line else tokens


@cache
def _finder(kind: str) -> Callable[[str], list[str]]:
    import regex  # Unlike `re`, it keeps combining marks inside words.

    return regex.compile(PATTERNS[kind]).findall


@cache
def _wide_spaces() -> list[str]:
    """The white space outside ASCII. The last is the ideographic space."""
    return list(filter(str.isspace, map(chr, range(0x80, 0x3001))))
