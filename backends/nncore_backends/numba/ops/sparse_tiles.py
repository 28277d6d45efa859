"""Products whose left operand is mostly zeros, as ReLU leaves a layer's outputs and their gradients.

Each row's other numbers are listed, and multiplied by several panels at once. The terms are added in the same
order as in a tile, so the results are the same.
"""

from nncore_backends.numba.machine.language import (
    any_lane,
    ceil_divide,
    clear_lowest_bit,
    convert,
    fetch,
    fma,
    inline,
    item,
    lane_bits,
    lane_numbers,
    lane_sum,
    lanes,
    load,
    load_whole,
    lowest_bit,
    registers,
    routine,
    scratch,
    splat,
    store,
)
from nncore_jit.target import TILE_ROWS
from nncore_spec import Array

PANELS_AT_ONCE = 4
DENSEST = 0.3
"""The largest share of terms that is worth listing. A listed term costs over twice as much as a tile's."""


@inline
def is_sparse(rows: Array) -> bool:
    """Whether few of the numbers differ from 0. Dense operands mostly fail on their first vector."""
    if not any_lane(load(rows[0], 0, 1) == 0):
        return False
    count = splat(rows, 0)
    for i in range(len(rows)):
        for k in range(0, rows.shape[1], lanes(rows)):
            count += convert(rows, load(rows[i], k) != 0)
    return bool(lane_sum(count) <= DENSEST * len(rows) * rows.shape[1])


@routine
def are_finite(panels: Array) -> bool:
    """Whether the panels hold no NaN or infinity. 0 times either is NaN, so zeros could not be skipped."""
    for p in range(len(panels)):
        zeros = splat(panels, 0)
        for k in range(panels.shape[1]):
            zeros = fma(load_whole(panels[p, k], 0), 0, zeros)
        if lane_sum(zeros) != 0:
            return False
    return True


@inline
def _list_terms(buffer: Array, row: Array) -> int:
    """List the places of the numbers other than 0, and count them. Taking 64 at a time saves branches."""
    count = 0
    for start in range(0, len(row), 64):
        bits = 0
        for lane in range(0, 64, lanes(row)):
            bits |= lane_bits(load(row, start + lane) != 0) << lane
        while bits:
            buffer[count] = start + lowest_bit(bits)
            count, bits = count + 1, clear_lowest_bit(bits)
    return count


@inline
def _multiply_terms(out: Array, row: Array, places: Array, panels: Array, count: int, add: bool) -> None:
    """The row times the first `count` panels. That is a constant, so that the sums are registers."""
    sums, width = registers(out), lanes(out)
    for p in range(count):
        sums[p] = splat(out, 0)
    for term in range(len(places)):
        k = item(places, term)
        for p in range(count):
            sums[p] = fma(item(row, k), load_whole(panels[p, 0], k * width), sums[p])
    for p in range(count):
        store(out, p * width, sums[p] + load(out, p * width) if add else sums[p])


@routine
def multiply_sparse(out: Array, rows: Array, panels: Array, add: bool) -> None:
    """out ← rows·b, or out + rows·b, for at most a tile's rows, where b is packed in `panels`."""
    places, terms = scratch(lane_numbers(rows), rows.shape), scratch(lane_numbers(rows), (TILE_ROWS,))
    for i in range(len(rows)):
        terms[i] = _list_terms(places[i], rows[i])
    p, count = 0, ceil_divide(out.shape[1], lanes(out))
    while p < count:
        for i in range(len(rows)):
            part, listed = out[i, p * lanes(out) :], places[i, : terms[i]]
            fetch(out[i + TILE_ROWS], p * lanes(out), PANELS_AT_ONCE * lanes(out))
            if p + PANELS_AT_ONCE <= count:
                _multiply_terms(part, rows[i], listed, panels[p:], PANELS_AT_ONCE, add)
            else:
                _multiply_terms(part, rows[i], listed, panels[p:], 1, add)
        p += PANELS_AT_ONCE if p + PANELS_AT_ONCE <= count else 1
