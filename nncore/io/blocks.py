"""The text of records, as a language model reads it: each record holds one sentence or more."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError, SettingError
from nncore.io.batches import Batch, LineBatch
from nncore.io.cells import shown
from nncore.io.names import TEXT, TEXT_NAMES, folded, listed
from nncore.io.reading import ReadSettings, in_python_terms, read_batches
from nncore.io.sources import Data, names_files
from nncore.settings import setting


@dataclass(frozen=True, kw_only=True)
class TextColumn(ReadSettings):
    """Where the text is."""

    field: str | None = setting(None, "The column or JSON field that holds the text. Default: text.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format == "lines" and self.field is not None:
            raise SettingError("plain text has no fields; leave out --field or --format")


@dataclass(frozen=True, kw_only=True)
class Reading(TextColumn):
    """How a text is read."""

    document: bool = setting(False, "Read a plain file as one document, for a model trained that way.")

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> Self:
        """Remove the settings of `TextColumn` from `options`, which holds those of a model too."""
        return cls(
            **{field.name: options.pop(field.name) for field in fields(TextColumn) if field.name in options}
        )


PLAIN = Reading()


@dataclass(frozen=True)
class Block:
    """The sentences of a batch of records. A bad record holds one empty sentence."""

    batch: Batch
    sentences: list[str]
    last_sentences: NDArray[np.intp]
    """The index of each record's last sentence."""
    are_documents: bool
    """Whether a record may have several sentences, as a plain line does not."""

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def skipped(self) -> list[int]:
        """The indices of the bad records."""
        return sorted(self.batch.skipped)

    @property
    def before_pause(self) -> bool:
        return self.batch.before_pause

    @property
    def goes_on(self) -> bool:
        """Whether the last sentence was cut at a space, and the next block begins with more of it."""
        return isinstance(self.batch, LineBatch) and self.batch.goes_on

    @property
    def sentence_counts(self) -> NDArray[np.intp]:
        """How many sentences each record has."""
        return np.diff(self.last_sentences, prepend=-1)


def read_records(
    data: Data, reading: Reading = PLAIN, in_pieces: bool = False, scale: int = 1
) -> Iterator[Block]:
    """The text of each batch of `data`, which is `scale` times the usual size.

    `in_pieces` is for training, where records need not stay whole or in their places: a long plain line may
    span several blocks, and skipped records are left out.
    """
    named = [] if reading.field is None else [reading.field]
    batches = read_batches(
        data, reading, expected=named, structured=bool(named), in_pieces=in_pieces, scale=scale
    )
    blocks = _blocks(batches, reading)
    if in_pieces:
        blocks = filter(len, map(_without_skipped, blocks))
    return blocks if names_files(data) else in_python_terms(blocks)


def _blocks(batches: Iterator[Batch], reading: Reading) -> Iterator[Block]:
    columns: dict[object, str] = {}
    for batch in batches:
        if batch.is_plain:
            texts = batch.column(TEXT)
            # A string from Python may hold a whole document.
            are_documents = batch.source.path is None and _has_inner_breaks(texts)
            if not are_documents:
                yield Block(batch, texts, np.arange(len(texts)), False)
                continue
        else:
            if batch.origin not in columns and batch.names:
                columns = {batch.origin: _text_column(batch, reading.field)}
            texts = _texts(batch, columns.get(batch.origin, TEXT))
        yield Block(batch, *_sentences(texts), not (batch.is_plain and reading.document))


def _without_skipped(block: Block) -> Block:
    if not block.batch.skipped:
        return block
    good, counts = list(block.batch.good()), block.sentence_counts
    sentences = compress(block.sentences, np.isin(range(len(block)), good).repeat(counts))
    return Block(block.batch.take(good), list(sentences), counts[good].cumsum() - 1, block.are_documents)


def _has_inner_breaks(texts: list[str]) -> bool:
    return "\n" in "".join(texts) and any("\n" in text[:-1] for text in texts)


def _sentences(texts: list[str]) -> tuple[list[str], NDArray[np.intp]]:
    if "\n" not in "".join(texts):
        return texts, np.arange(len(texts))
    texts = [text.removesuffix("\n") for text in texts]
    counts = np.array([text.count("\n") + 1 for text in texts], np.intp)
    return "\n".join(texts).split("\n"), counts.cumsum() - 1


def _text_column(batch: Batch, field: str | None) -> str:
    """The named column, else one with a usual name for text, else the only one of a frame."""
    for rank in TEXT_NAMES if field is None else [[folded(field)]]:
        found = [name for name in batch.names if folded(name) in rank]
        found = [name for name in found if name == (field or TEXT)] or found
        if len(found) == 1:
            # A label such as `question` in a table with no header is no name of a column.
            may_be_label = rank is TEXT_NAMES[1] and batch.format in ("csv", "tsv")
            if may_be_label and found[0] in batch.column(found[0]):
                break
            return found[0]
        if found:
            raise InputError(
                f"{batch.source.name}: the text may be {found[0]!r} or {found[1]!r}; choose with --field"
            )
    if field is None and len(batch.names) == 1 and batch.format in ("frame", "parquet"):
        return batch.names[0]
    if batch.format in ("jsonl", "json", "dicts"):
        return field or TEXT  # Each record that lacks it is a bad one, and later ones may have it.
    advice = "; if it has no header, give --column-names or --format lines" * (batch.format in ("csv", "tsv"))
    raise InputError(f"{batch.source.name} {_lacks(batch, field or TEXT)}{advice}")


def _texts(batch: Batch, name: str) -> list[str]:
    found = batch.find(name)
    cells: list[Any] = [None] * len(batch) if found is None else batch.column(found)
    if not batch.skipped and set(map(type, cells)) == {str}:
        return list(cells)
    for index, cell in enumerate(cells):
        if isinstance(cell, str):
            continue
        if (record := batch.take(range(index, index + 1))).find(name) is None:
            batch.reject(index, _lacks(record, name))
        else:
            batch.reject(index, f": the field {name!r} does not hold a string, but {shown(cell)}")
    return ["" if index in batch.skipped else cell for index, cell in enumerate(cells)]


def _lacks(batch: Batch, name: str) -> str:
    return f"has no field {name!r}; name one with --field (it has: {listed(batch.names)})"
