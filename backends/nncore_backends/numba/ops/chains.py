"""The entries of a row-sparse gradient, linked by row, so that each row's sum is made as it is used."""

from typing import NamedTuple

import numpy as np

from nncore_backends.numba.machine.language import (
    ceil_divide,
    fetch,
    inline,
    item,
    kernel,
    lanes,
    routine,
    scratch,
)
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.arrays import add_to, set_to
from nncore_backends.numba.ops.base import as_rows, empty
from nncore_backends.numba.ops.embeddings import weighted_sum
from nncore_spec import Array, RowGradient

NONE, REPEAT = -1, -2
PIECE = 1024
"""How many columns of a row are summed at once."""
CHAINS_AT_ONCE = 16
"""How many neighbours in `firsts` go to one task."""
TERMS_AT_ONCE = 32
"""How many rows of the mixtures are fetched before they are summed. They must fit in the L1 cache."""


class Chains(NamedTuple):
    """`heads` holds each named row's first entry, and `following` leads to its next one.

    Where `heads` is shorter than the table, it is a hash table. `firsts` lists the `count[0]` heads, in an
    order in which neighbours mostly read the same values.

    The entries past those of `values` are the ids that `embed` looked up. The values of each are its
    example's rows of `mixtures` (batch · slots, width), weighted by `mixing`. Of an example's equal
    neighbours, such as its padding, only the first is linked. The rest are marked REPEAT in `following`.
    """

    rows: Array
    values: Array
    mixtures: Array
    mixing: Array
    table_rows: int
    heads: Array
    following: Array
    firsts: Array
    count: Array


@inline
def _slot(chains: Chains, row: int) -> int:
    """Where the row's first entry is, or would be."""
    if len(chains.heads) == chains.table_rows:
        return row
    last = len(chains.heads) - 1
    slot = (row + ((row & ~last) * 0x9E3779B1 >> 24)) & last
    while chains.heads[slot] != NONE and chains.rows[chains.heads[slot]] != row:
        slot = (slot + 1) & last
    return slot


@kernel
def link(task: int, tasks: int, chains: Chains) -> None:
    set_to(chains.heads, NONE)
    count = word = 0
    for entry in range(len(chains.rows) - 1, -1, -1):
        row = item(chains.rows, entry)
        if entry >= len(chains.values):
            word = (word or chains.mixing.shape[1]) - 1
            if word and row == item(chains.rows, entry - 1):
                chains.following[entry] = REPEAT
                continue
        slot = chains.firsts[count] = _slot(chains, row)
        following = item(chains.heads, slot)
        chains.following[entry], chains.heads[slot], count = following, entry, count + (following == NONE)
    chains.count[0] = count
    for i in range(count):
        chains.firsts[i] = item(chains.heads, item(chains.firsts, i))


@inline
def firsts_in_turn(chains: Chains, task: int, tasks: int) -> range:
    """Where a task's runs of `firsts` start. Tasks take them in turn, since the longest chains come first."""
    return range(task * CHAINS_AT_ONCE, chains.count[0], tasks * CHAINS_AT_ONCE)


@inline
def fetch_first(chains: Chains, entry: int) -> None:
    """Start to fetch an entry's values, if it has its own."""
    if NONE < entry < len(chains.values):
        fetch(chains.values[entry], 0, min(PIECE, chains.values.shape[1]))


@inline
def _list_terms(places: Array, weights: Array, count: int, chains: Chains, entry: int) -> int:
    """Append an id's rows of the mixtures and their weights, other than 0, to lists. Return their length."""
    slots, words = chains.mixing.shape
    example, word = divmod(entry - len(chains.values), words)
    run = 1
    while word + run < words and item(chains.following, entry + run) == REPEAT:
        run += 1
    for slot in range(slots):
        weight = item(chains.mixing[slot], word)
        for repeat in range(word + 1, word + run):
            weight += item(chains.mixing[slot], repeat)
        places[count], weights[count] = example * slots + slot, weight
        if weight != 0:
            fetch(chains.mixtures[places[count]], 0, min(PIECE, chains.mixtures.shape[1]))
            count += 1
    return count


@routine
def sum_chain(buffer: Array, chains: Chains, entry: int, left: int) -> int:
    """Sum a chain's values, in the piece of columns from `left` on. Return the length of `buffer` used."""
    width, capacity = min(PIECE, chains.values.shape[1] - left), TERMS_AT_ONCE + len(chains.mixing)
    total = buffer[: ceil_divide(width, lanes(buffer)) * lanes(buffer)]
    places, weights = scratch(chains.rows, (capacity,)), scratch(buffer, (capacity,))
    part = scratch(buffer, (PIECE,))[:width]
    set_to(total, 0)
    while NONE < entry < len(chains.values):
        row, entry = chains.values[entry, left:], item(chains.following, entry)
        if NONE < entry < len(chains.values):
            fetch(chains.values[entry], left, width)
        add_to(total, row)
    while entry != NONE:
        count = 0
        while entry != NONE and count < TERMS_AT_ONCE:
            count, entry = _list_terms(places, weights, count, chains, entry), item(chains.following, entry)
        weighted_sum(part, chains.mixtures[:, left:], places, weights[:count], False)
        add_to(total, part)
    return len(total)


def chains_of(
    gradient: RowGradient, may_hash: bool = True, mixed: tuple[Array, Array] | None = None
) -> Chains:
    rows, values, table_rows = gradient
    heads = min(table_rows, 2 << len(rows).bit_length()) if may_hash else table_rows
    links = (empty((length,), np.int64) for length in (heads, len(rows), len(rows), 1))
    mixtures, mixing = mixed or (np.empty((0, 0), values.dtype),) * 2
    chains = Chains(rows, as_rows(values), mixtures, mixing, table_rows, *links)
    launch(link, 1, chains)
    return chains
