"""The weights of a trained language model, as the scoring ops take them."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from nncore_spec.types import Array

Derived = TypeVar("Derived")


class Memo:
    """Where a backend keeps what it derives from some weights, such as a copy in 8 bits or a table.

    Weights that carry one must never change again, and must stay on one backend. Weights with `memo=None`
    may change between calls, so each call derives everything anew.
    """

    def __init__(self) -> None:
        self._kept: dict[str, Any] = {}

    def keep(self, name: str, derive: Callable[[], Derived]) -> Derived:
        """The result of the first `derive()` under this name. Threads that race all get the same one."""
        if name not in self._kept:
            self._kept.setdefault(name, derive())
        return self._kept[name]  # type: ignore[no-any-return]


class ByteLayer(NamedTuple):
    """xWᵀ + b, with each row of x and of W rounded to 8 bits. It has at most 1,024 inputs."""

    weight: Array
    """float32 (outputs, inputs)"""
    bias: Array
    """float32 (outputs,)"""


class TableLayer(NamedTuple):
    """xW + b, where x is some words' embeddings side by side. Each word's term is rounded to 16 bits."""

    embeddings: Array
    """float32 (words, width)"""
    weight: Array
    """float32 (slots·width, units)"""
    bias: Array
    """float32 (units,)"""
    memo: Memo | None = None


class KnownPairs(NamedTuple):
    """Distinct pairs of word numbers below 2²⁴. They are floats, since they are among a net's weights."""

    words: Array
    """float32 (pairs, 2)"""
    memo: Memo | None = None


class PairLayer(NamedTuple):
    """A layer of one slot, over the row that `find_pairs` gives for a window."""

    known: KnownPairs
    table: TableLayer


class DecayedSums(NamedTuple):
    """Weighted sums of a window's embeddings, and the two ways in which they enter a `WindowNet`."""

    mixing: Array
    """float32 (sums, window)"""
    layer: ByteLayer
    """From the sums side by side to the units."""
    direct: Array
    """float32 (width,)"""


class WindowNet(NamedTuple):
    """The layers from a window of words to the vector that the output layer reads."""

    context: TableLayer
    pairs: PairLayer | None
    sums: DecayedSums | None
    skips: tuple[ByteLayer, ...]
    """Each has the values' rows and then the gates': (2·units, units)."""
    projection: ByteLayer
    """From the units to the embeddings' width."""
    memo: Memo | None = None


class ClassSoftmax(NamedTuple):
    """An output layer of two levels: P(word) = P(its class) · P(word | its class). No class is empty."""

    classes: ByteLayer
    words: ByteLayer
    class_of: Array
    """int64 (words,)"""
    memo: Memo | None = None


class Boosts(NamedTuple):
    """What to add to the probabilities of a few words in each row. No word has two amounts above 0."""

    words: Array
    """int64 (batch, n)"""
    amounts: Array
    """float32 (batch, n), from 0 up."""
