"""The kinds of file that nncore writes. An output may replace only a file of its own kind."""

import json
import re
from contextlib import suppress
from enum import Enum
from pathlib import Path

from safetensors import SafetensorError, safe_open

from nncore.errors import InputError
from nncore.io.lines import open_binary

HEAD_BYTES = 1 << 16
FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")


class FileKind(Enum):
    """Each value is what a message calls the kind."""

    LANGUAGE_MODEL = "a language model"
    CLASSIFIER = "a classifier"
    TAGGER = "a tagger"
    MODEL = "nncore's weights"
    """Any other model file, such as a checkpoint."""
    FASTTEXT = "a fastText model"
    ARPA = "an ARPA file"
    VECTORS = "word vectors"
    PLOT = "a picture"
    PARQUET = "a Parquet file"
    TEXT = "text"
    """Lines, JSON, CSV or TSV."""
    UNKNOWN = "data of an unknown kind"


MODEL_KINDS = {"lm": FileKind.LANGUAGE_MODEL, "classifier": FileKind.CLASSIFIER, "tagger": FileKind.TAGGER}
"""By the last word of a model's `kind`."""
METADATA_KEY = "nncore"
SIGNATURES = {
    # A safetensors file starts with the size of its header, which starts with the metadata.
    FileKind.MODEL: re.compile(rb'(?s).{8}\{"__metadata__":\{"nncore":'),
    FileKind.FASTTEXT: re.compile(re.escape(FASTTEXT_MAGIC)),
    FileKind.ARPA: re.compile(rb"(?s)(?:\xef\xbb\xbf|.*?[\r\n])?[ \t]*\\data\\\s+ngram\s"),
    FileKind.VECTORS: re.compile(
        rb"\d+ \d+ *\r?\n\S+ (?s:.){0,256}[\x00-\x08\x0e-\x1f]"  # word2vec's binary form
        rb"|\d+ \d+ *\r?\n(?![\d ]+\r?\n)\S+(?: [-+.\de]+)++ *(?:\r?\n|\Z)"  # Its text form
        rb"|\S+(?: -?\d\.[-\de]+){10}"  # GloVe, which has no header
    ),
    FileKind.PLOT: re.compile(rb"\x89PNG|%PDF|(?:<\?xml[^>]*>\s*)?<(?:!DOCTYPE )?svg"),
    FileKind.PARQUET: re.compile(rb"PAR1[\x00-\x1f]"),
}
SUFFIXES = {
    **{kind: {".nnc"} for kind in (FileKind.MODEL, *MODEL_KINDS.values())},
    FileKind.ARPA: {".arpa"},
    FileKind.VECTORS: {".vec"},
    FileKind.PLOT: {".png", ".svg", ".pdf"},
    FileKind.PARQUET: {".parquet"},
}


def other_kind(path: Path, kind: FileKind) -> FileKind | None:
    """What the file at `path` holds, unless it is empty or is of this `kind`.

    The content decides. Where it has no signature, a name such as `model.nnc` does, so that a damaged
    output can be replaced.
    """
    if path.stat().st_size == 0:
        return None
    with path.open("rb") as file:
        found = _by_signature(file.read(HEAD_BYTES))
    if found is FileKind.MODEL:
        try:
            with safe_open(path, "numpy") as model:
                found = kind_of_model(json.loads(model.metadata()[METADATA_KEY])["kind"])
        except (SafetensorError, ValueError, KeyError):  # It is damaged, and any model may replace it.
            found = kind if kind in MODEL_KINDS.values() else found
    if found is None:
        head = _decompressed_head(path)
        found = _by_signature(head or b"")
        if found is None:
            if head == b"" or path.suffix.lower() in SUFFIXES.get(kind, ()):
                return None
            found = FileKind.UNKNOWN if head is None or b"\0" in head else FileKind.TEXT
    return None if found is kind else found


def kind_of_model(kind: str) -> FileKind:
    """
    >>> kind_of_model("count-lm").name, kind_of_model("checkpoint").name
    ('LANGUAGE_MODEL', 'MODEL')
    """
    return MODEL_KINDS.get(kind.rpartition("-")[2], FileKind.MODEL)


def is_fasttext_file(path: Path) -> bool:
    """False for a file that cannot be read, and for a pipe, which would lose what is read from it."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(FASTTEXT_MAGIC)) == FASTTEXT_MAGIC
    return False


def _by_signature(head: bytes) -> FileKind | None:
    return next((kind for kind, signature in SIGNATURES.items() if signature.match(head)), None)


def _decompressed_head(path: Path) -> bytes | None:
    try:
        with open_binary(path) as file:
            return file.read(HEAD_BYTES)
    except InputError:
        return None
