"""Makes a fixed vocabulary from a list of words."""

import re
from collections.abc import Iterable

from nncore.errors import InputError
from nncore.io.lines import Text, name_of, read_lines
from nncore.text.settings import MAX_VOCABULARY
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import SPECIAL_WORDS, Vocabulary

NUMBER = re.compile(r"[-+]?\d[\d.,]*(e[-+]?\d+)?")


def vocabulary_of(words: Iterable[str]) -> Vocabulary:
    """The words in their order, without repeats or the words that every vocabulary has."""
    return Vocabulary(word for word in dict.fromkeys(words) if word not in ("<s>", *SPECIAL_WORDS))


def read_vocabulary(text: Text, lowercase: bool = False, encoding: str = "utf-8") -> Vocabulary:
    """One word on each line. A number after it, such as its count or its id in a decoder, is ignored.

    >>> read_vocabulary(["<unk> 0", "The 1", "", "cat"], lowercase=True).words
    ('<unk>', '</s>', 'the', 'cat')
    """
    name, normalise, words = name_of(text), Tokenizer(lowercase=lowercase).normalise, []
    for number, line in enumerate(read_lines(text, encoding), 1):
        parts = normalise(line).split()
        if len(parts) > 2 or (len(parts) == 2 and not NUMBER.fullmatch(parts[1])):
            raise InputError(
                f"{name}, line {number}: a vocabulary has one word on each line, and at most a number too"
            )
        words += parts[:1]
        if len(words) > MAX_VOCABULARY:
            raise InputError(f"{name} lists over {MAX_VOCABULARY:,} words")
    vocabulary = vocabulary_of(words)
    if len(vocabulary) == len(SPECIAL_WORDS):
        raise InputError(f"{name} lists no words")
    return vocabulary
