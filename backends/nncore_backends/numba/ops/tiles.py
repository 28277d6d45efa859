"""Packing and the register tile, which every matrix product uses.

The right operand is packed into panels. A panel is one vector wide, and lies in memory in the order in
which it is read. A tile of the result, TILE_ROWS rows by one vector, stays in registers while it adds up
the panel's vectors, each times one number from each of the left operand's rows.

Panels hold the operands' own floats, or pairs of bfloat16 numbers that are neighbours along the depth.
"""

from typing import NamedTuple

from nncore_backends.numba.machine.language import (
    Vector,
    address,
    ceil_divide,
    dot_add,
    inline,
    item,
    item_bytes,
    lanes,
    load,
    load_columns,
    load_whole,
    numbers_per_item,
    pair_neighbours,
    registers,
    retyped,
    routine,
    scratch,
    splat,
    store,
    store_whole,
    to_operand,
)
from nncore_backends.numba.ops.sparse_tiles import are_finite, is_sparse, multiply_sparse
from nncore_jit.declarations import prefetch
from nncore_jit.target import CACHE_LINE, TILE_ROWS
from nncore_spec import Array

ROWS_AHEAD = 8
"""How far ahead of its use a row is fetched from memory."""
TRANSPOSED_AT_ONCE = 24
"""Rows of a transposed left operand. They make whole tiles on every processor."""
MAX_DEPTH = 384
"""How much of the depth a tile takes at once, so that its rows of the left operand stay in the L1 cache."""


@inline
def depth_step(depth: int, most: int) -> int:
    """The length of even parts of the depth. Like `most`, it is a multiple of 4."""
    return 4 * ceil_divide(depth, 4 * ceil_divide(depth, most))


@inline
def _copy_edge(edge: Array, matrix: Array, start: int) -> None:
    """Copy the last columns, which are too few for `load_columns`, and fill up with zeros."""
    for i in range(len(matrix)):
        for j in range(4):
            edge[i, j] = matrix[i, start + j] if start + j < matrix.shape[1] else 0


@inline
def _pack_four(panel: Array, k: int, vectors: Vector, count: int) -> None:
    """Fill in the panel's depths from k on, with the first `count` of four vectors."""
    step = numbers_per_item(panel)
    for i in range(0, 4, step):
        if i < count:
            store_whole(panel[(k + i) // step], 0, to_operand(panel, vectors[i], vectors[i + step - 1]))


@routine
def pack_panels(panels: Array, b: Array) -> None:
    """Pack b (depth, columns), which may be a transposed view, into panels (panels, items, lanes)."""
    depth, columns = b.shape
    width, step = lanes(b), numbers_per_item(panels)
    if b.strides[1] == item_bytes(b):
        for k in range(0, depth, step):
            upper, lower, items = b[k], b[min(k + 1, depth - 1)], panels[:, k // step]
            for p in range(ceil_divide(columns, width)):
                prefetch(address(upper) + ROWS_AHEAD * b.strides[0] + p * width * item_bytes(b))
                below = load(lower, p * width) if k + 1 < depth else splat(b, 0)
                store_whole(items[p], 0, to_operand(panels, load(upper, p * width), below))
        return

    edge, whole = scratch(b, (width, 4)), depth // 4 * 4
    for p in range(ceil_divide(columns, width)):
        source = b.T[p * width : (p + 1) * width]
        for k in range(0, whole, 4):
            _pack_four(panels[p], k, load_columns(source, k, len(source)), 4)
        if whole < depth:
            _copy_edge(edge, source, whole)
            _pack_four(panels[p], whole, load_columns(edge, 0, len(source)), depth - whole)


@routine
def transpose(out: Array, matrix: Array) -> None:
    """out ← matrixᵀ, in blocks. The last block in each direction overlaps the one before."""
    rows, columns = matrix.shape
    width = lanes(matrix)
    if rows < width or columns < 4:
        for j in range(columns):
            for i in range(rows):
                out[j, i] = matrix[i, j]
        return
    for i in range(0, rows, width):
        top = min(i, rows - width)
        for j in range(0, columns, 4):
            left = min(j, columns - 4)
            vectors = load_columns(matrix[top:], left, width)
            for column in range(4):
                store_whole(out[left + column], top, vectors[column])


@inline
def _pair_up(pairs: Array, rows: Array) -> None:
    for i in range(len(rows)):
        for k in range(0, rows.shape[1], 2 * lanes(rows)):
            low, high = load(rows[i], k), load(rows[i], k + lanes(rows))
            store_whole(pairs[i], k // 2, pair_neighbours(pairs, low, high))


@inline
def _add_products(sums: Vector, left: Array, panel: Array, k: int, rows: int) -> None:
    right = load_whole(panel, k * lanes(panel))
    place = k * (left.strides[1] >> 2) if numbers_per_item(panel) == 2 else k  # Pairs may be transposed.
    for i in range(rows):
        sums[i] = dot_add(item(left[i], place), right, sums[i])


@inline
def _multiply_tile(
    out: Array, left: Array, panel: Array, rows: int, add: bool, ahead: tuple[int, int]
) -> None:
    """`rows` is a constant wherever this is inlined, so the loops over it unroll and the sums are registers.

    Every four steps along the depth, one more cache line is fetched. `ahead` has their address and stride.
    """
    sums, items = registers(out), left.shape[1]
    for i in range(rows):
        sums[i] = splat(out, 0)
        prefetch(address(out[i]) + TILE_ROWS * out.strides[0])
    for turn in range(items >> 2):
        prefetch(ahead[0] + turn * ahead[1])
        _add_products(sums, left, panel, 4 * turn, rows)
        _add_products(sums, left, panel, 4 * turn + 1, rows)
        _add_products(sums, left, panel, 4 * turn + 2, rows)
        _add_products(sums, left, panel, 4 * turn + 3, rows)
    for k in range(items & ~3, items):
        _add_products(sums, left, panel, k, rows)
    if add:
        for i in range(rows):
            sums[i] += load(out[i], 0)
    for i in range(rows):
        store(out[i], 0, sums[i])


@inline
def _idle(cached: Array) -> tuple[int, int]:
    """An address and stride for a prefetch that does nothing: one line that is already in the cache."""
    return address(cached), 0


@routine
def _multiply_last_rows(out: Array, left: Array, panel: Array, add: bool) -> None:
    if len(out) & 4:
        _multiply_tile(out, left, panel, 4, add, _idle(left))
        out, left = out[4:], left[4:]
    if len(out) & 2:
        _multiply_tile(out, left, panel, 2, add, _idle(left))
        out, left = out[2:], left[2:]
    if len(out) & 1:
        _multiply_tile(out, left, panel, 1, add, _idle(left))


class CacheLines(NamedTuple):
    """The cache lines of a matrix that are still to be fetched, which are taken a column at a time."""

    column: int
    """The address of the column's first line."""
    end: int
    stride: int
    height: int
    taken: int


@inline
def _lines_of(matrix: Array) -> CacheLines:
    rows = matrix if matrix.strides[1] == item_bytes(matrix) else matrix.T
    start, length = address(rows), rows.shape[1] * item_bytes(rows) if len(rows) else 0
    if length == rows.strides[0]:
        return CacheLines(start, start + 1, CACHE_LINE, len(rows) * length // CACHE_LINE, 0)
    return CacheLines(start & -CACHE_LINE if length else start, start + length, rows.strides[0], len(rows), 0)


@inline
def _take(lines: CacheLines, count: int) -> tuple[tuple[int, int], CacheLines]:
    """The address and stride of the next `count` lines, and those that are left."""
    column, end, stride, height, taken = lines
    ahead = column + taken * stride, stride
    if taken + count < height:
        return ahead, CacheLines(column, end, stride, height, taken + count)
    return ahead, CacheLines(column + CACHE_LINE, end, stride, height, 0)


@routine
def multiply_panels(out: Array, a: Array, panels: Array, add: bool, upcoming: Array, may_skip: bool) -> None:
    """out ← a·b, or out + a·b, where b is packed in `panels`. The depth is at least 1.

    Meanwhile `upcoming`, a matrix that the caller needs next, is fetched into the cache. So are the next rows
    of a transposed `a`, which lie too far apart for the processor to foresee. Floats are transposed back, and
    pairs are read from a panel of aᵀ. With `may_skip`, which is for panels of floats, the zeros of `a` are
    left out where they are many.
    """
    step, in_pairs = depth_step(a.shape[1], MAX_DEPTH), numbers_per_item(panels) == 2
    group = lanes(a) // TILE_ROWS * TILE_ROWS if in_pairs else TRANSPOSED_AT_ONCE
    transposed = scratch(a, (0 if in_pairs else group, MAX_DEPTH + lanes(a)))
    transposed_pairs = scratch(panels, (1 if in_pairs else 0, MAX_DEPTH // 2, lanes(a)))
    pairs = scratch(panels, (TILE_ROWS, MAX_DEPTH // 2 + lanes(a)))
    count, is_transposed = ceil_divide(out.shape[1], lanes(out)), a.strides[1] != item_bytes(a)
    floats, is_finite = retyped(panels, a)[:count, : a.shape[1]], False
    soon, later = _lines_of(a[:0]), _lines_of(upcoming)
    for k in range(0, a.shape[1], step):
        for top in range(0, len(out), TILE_ROWS):
            rest = a[top:, k : k + step]
            rows, items = rest[:TILE_ROWS], ceil_divide(rest.shape[1], numbers_per_item(panels))
            if is_transposed and top % group == 0:
                soon = _lines_of(rest[group : 2 * group])
                if in_pairs:
                    pack_panels(transposed_pairs, rest[:group].T)
                else:
                    transpose(transposed, rest[:group].T)
            if not in_pairs:
                rows = transposed[top % group :][: len(rows), :items] if is_transposed else rows
                if may_skip and is_sparse(rows):
                    may_skip = is_finite = is_finite or are_finite(floats)
                    if may_skip:
                        multiply_sparse(out[top:], rows, floats[:, k:], add or k > 0)
                        continue
                left = retyped(rows, panels)
            elif is_transposed:
                left = transposed_pairs[0, :items, top % group :].T
            else:
                _pair_up(pairs, rows)
                left = pairs[:, :items]
            for p in range(count):
                tile, panel = out[top:, p * lanes(out) :], panels[p, k // numbers_per_item(panels)]
                if len(tile) < TILE_ROWS:
                    _multiply_last_rows(tile, left, panel, add or k > 0)
                    continue
                ahead = _idle(left)
                if soon.column < soon.end:
                    ahead, soon = _take(soon, items >> 2)
                elif later.column < later.end:
                    ahead, later = _take(later, items >> 2)
                _multiply_tile(tile, left, panel, TILE_ROWS, add or k > 0, ahead)
