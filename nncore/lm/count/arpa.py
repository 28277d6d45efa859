"""Recognises ARPA files, by name and by content. `arpa_reading` and `arpa_writing` do the work."""

import os
import re
from pathlib import Path

from nncore.errors import InputError, ModelFileError
from nncore.io.atomic import PathLike
from nncore.io.lines import open_binary

NAME = re.compile(r"\.arpa(?:\.(?:gz|bz2|xz|zst))?$", re.IGNORECASE)
DATA_LINE = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*\\data\\[ \t\r]*\n", re.MULTILINE)
CR_DATA_LINE = re.compile(rb"\\data\\[ \t]*\r\s*(?<!\n)ngram ")
"""The start of a file whose lines end in a carriage return alone."""
KENLM_BINARY = b"mmap lm http://kheafield.com/code"
HEAD_BYTES = 1 << 16
"""Comments may come first, but a file is recognised only by a `\\data\\` line within this many bytes."""

ZERO_PROBABILITY = -99.0
"""The customary log₁₀ for something that is never predicted."""


def has_arpa_name(path: PathLike) -> bool:
    """Whether an output of this name is written as ARPA.

    >>> has_arpa_name("news.arpa.gz"), has_arpa_name("news.nnc")
    (True, False)
    """
    return NAME.search(os.fspath(path)) is not None


def refuse_arpa_name(path: PathLike, model: str) -> None:
    """For the output of a kind of `model` that ARPA cannot hold."""
    if has_arpa_name(path):
        raise ModelFileError(f"{model} cannot be written as ARPA; choose another name than {path}")


def is_ngram_file(path: PathLike) -> bool:
    """Whether a file is in ARPA format, or is a KenLM binary, for which the reader has an explanation."""
    if not Path(path).is_file():
        return False
    try:
        with open_binary(Path(path)) as file:
            head = file.read(HEAD_BYTES)
    except InputError:
        return has_arpa_name(path)
    has_data_line = bool(DATA_LINE.search(head) or CR_DATA_LINE.search(head))
    # A model file has a line for each word, which may be `\data\`. It begins with a 64-bit size.
    return head.startswith(KENLM_BINARY) or (b"\0" not in head[:8] and has_data_line)
