"""The heart of every matrix product: packing, and the register tile.

The right operand is packed into panels. A panel is one vector wide, and lies in memory in the order in
which it is read. A tile of the result, TILE_ROWS rows by one vector, stays in registers while it adds up
the panel's vectors, each times one number from each of the left operand's rows.

Panels hold the operands' own floats, or pairs of bfloat16 numbers that are neighbours along the depth.
"""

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
    prefetch,
    registers,
    retyped,
    routine,
    scratch,
    splat,
    store,
    store_whole,
    to_operand,
)
from nncore_backends.numba.machine.target import CACHE_LINE, TILE_ROWS
from nncore_spec import Array

ROWS_AHEAD = 8
"""How far ahead of its use a row is fetched from memory."""
TRANSPOSED_AT_ONCE = 24
"""Rows of a transposed left operand. They make whole tiles, and whole cache lines of its memory."""
MAX_DEPTH = 384
"""How much of the depth a tile takes at once, so that its rows of the left operand stay in the L1 cache."""


@inline
def depth_step(depth: int) -> int:
    """The depth in even parts of at most MAX_DEPTH."""
    return 4 * ceil_divide(depth, 4 * ceil_divide(depth, MAX_DEPTH))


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
            for p in range(ceil_divide(columns, width)):
                prefetch(address(b[k]) + ROWS_AHEAD * b.strides[0] + p * width * item_bytes(b))
                below = load(b[k + 1], p * width) if k + 1 < depth else splat(b, 0)
                store_whole(panels[p, k // step], 0, to_operand(panels, load(b[k], p * width), below))
        return

    edge, whole = scratch(b, (width, 4)), depth // 4 * 4
    for p in range(ceil_divide(columns, width)):
        source = b.T[p * width : (p + 1) * width]
        for k in range(0, whole, 4):
            _pack_four(panels[p], k, load_columns(source, k), 4)
        if whole < depth:
            _copy_edge(edge, source, whole)
            _pack_four(panels[p], whole, load_columns(edge[: len(source)], 0), depth - whole)


@routine
def _transpose(out: Array, matrix: Array) -> None:
    """out ← matrixᵀ. `out` has room for a multiple of four rows, and for whole vectors in each."""
    edge = scratch(matrix, (lanes(matrix), 4))
    for k in range(0, len(matrix), lanes(matrix)):
        source = matrix[k : k + lanes(matrix)]
        for start in range(0, matrix.shape[1], 4):
            if matrix.shape[1] < 4:
                _copy_edge(edge, source, 0)
                source = edge[: len(source)]
            first = min(start, source.shape[1] - 4)
            vectors = load_columns(source, first)
            for i in range(4):
                store_whole(out[first + i], k, vectors[i])


@inline
def _pair_up(pairs: Array, rows: Array) -> None:
    for i in range(len(rows)):
        for k in range(0, rows.shape[1], 2 * lanes(rows)):
            low, high = load(rows[i], k), load(rows[i], k + lanes(rows))
            store_whole(pairs[i], k // 2, pair_neighbours(pairs, low, high))


@inline
def _add_products(sums: Vector, left: Array, panel: Array, k: int, rows: int) -> None:
    right = load_whole(panel, k * lanes(panel))
    for i in range(rows):
        sums[i] = dot_add(item(left[i], k), right, sums[i])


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
    """Lines to fetch when there is nothing to fetch."""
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


@inline
def _as_lines(matrix: Array) -> tuple[int, int, int]:
    """A matrix's memory as runs of bytes: how many there are, how long, and how far apart."""
    rows = matrix if matrix.strides[1] == item_bytes(matrix) else matrix.T
    length = rows.shape[1] * item_bytes(rows)
    if length == rows.strides[0]:
        return len(rows) * length // CACHE_LINE, CACHE_LINE, CACHE_LINE
    return len(rows), length, rows.strides[0]


@routine
def multiply_panels(out: Array, a: Array, panels: Array, add: bool, coming: Array) -> None:
    """out ← a·b, or out + a·b, where b is packed in `panels`. The depth is at least 1.

    Meanwhile `coming`, a matrix that the caller needs next, is fetched into the cache.
    """
    transposed = scratch(a, (TRANSPOSED_AT_ONCE, MAX_DEPTH + lanes(a)))
    pairs = scratch(panels, (TILE_ROWS, MAX_DEPTH // 2 + lanes(a)))
    step, per_item = depth_step(a.shape[1]), numbers_per_item(panels)
    runs, length, stride = _as_lines(coming)
    run, offset = 0, 0 if runs else length
    for k in range(0, a.shape[1], step):
        for top in range(0, len(out), TILE_ROWS):
            rows = a[top : top + TILE_ROWS, k : k + step]
            if a.strides[1] != item_bytes(a):
                if top % TRANSPOSED_AT_ONCE == 0:
                    _transpose(transposed, a[top : top + TRANSPOSED_AT_ONCE, k : k + step].T)
                rows = transposed[top % TRANSPOSED_AT_ONCE :][: len(rows), : rows.shape[1]]
            left = retyped(rows, panels)
            if per_item == 2:
                _pair_up(pairs, rows)
                left = pairs[:, : ceil_divide(rows.shape[1], 2)]
            for p in range(ceil_divide(out.shape[1], lanes(out))):
                tile, panel = out[top:, p * lanes(out) :], panels[p, k // per_item]
                if len(tile) < TILE_ROWS:
                    _multiply_last_rows(tile, left, panel, add or k > 0)
                    continue
                ahead = (address(coming) + run * stride + offset, stride) if offset < length else _idle(left)
                _multiply_tile(tile, left, panel, TILE_ROWS, add or k > 0, ahead)
                run += left.shape[1] >> 2
                if run >= runs:
                    run, offset = 0, offset + CACHE_LINE
