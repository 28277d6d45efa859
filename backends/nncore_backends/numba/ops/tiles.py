"""The heart of every matrix product: packing, and the register tile.

The right operand is packed into panels. A panel is one vector wide, and lies in memory in the order in
which it is read. A tile of the result, TILE_ROWS rows by one vector, stays in registers while it adds up
the panel's vectors, each times one number from each of the left operand's rows.

Panels hold the operands' own floats, or pairs of bfloat16 numbers that are neighbours along the depth.
"""

from nncore_backends.numba.machine.language import (
    ceil_divide,
    dot_add,
    inline,
    item_bytes,
    lanes,
    load,
    load_columns,
    load_whole,
    numbers_per_item,
    prefetch,
    registers,
    retyped,
    routine,
    scratch,
    splat,
    store,
    store_whole,
    to_operand,
    unzip,
)
from nncore_backends.numba.machine.target import TILE_ROWS
from nncore_spec import Array

MAX_DEPTH = 384
"""How much of the depth a tile takes at once, so that its rows of the left operand stay in the L1 cache."""


@inline
def depth_step(depth: int) -> int:
    """The depth in even parts of at most MAX_DEPTH."""
    return 4 * ceil_divide(depth, 4 * ceil_divide(depth, MAX_DEPTH))


@inline
def _operand(like: Array, matrix: Array, k: int, start: int) -> Array:
    """A vector of row k, paired with the one below it if `like` holds pairs."""
    below = load(matrix[k + 1], start) if k + 1 < len(matrix) else splat(matrix, 0)
    return to_operand(like, load(matrix[k], start), below)


@inline
def _pack_four(panel: Array, k: int, columns: Array, start: int, count: int) -> None:
    """Fill in the panel's depths k to k + count − 1, from up to four columns of a transposed matrix."""
    vectors, step = load_columns(columns, start), numbers_per_item(panel)
    for i in range(0, 4, step):
        if i < count:
            store_whole(panel[(k + i) // step], 0, to_operand(panel, vectors[i], vectors[i + step - 1]))


@routine
def pack_panels(panels: Array, b: Array) -> None:
    """Pack b (depth, columns), which may be a transposed view, into panels (panels, items, lanes)."""
    depth, columns = b.shape
    width, step = lanes(b), numbers_per_item(panels)
    if b.strides[1] == item_bytes(b):
        for item in range(ceil_divide(depth, step)):
            for p in range(ceil_divide(columns, width)):
                store_whole(panels[p, item], 0, _operand(panels, b, item * step, p * width))
        return

    edge, whole = scratch(b, (width, 4)), depth // 4 * 4
    for p in range(ceil_divide(columns, width)):
        source = b.T[p * width : (p + 1) * width]
        for k in range(0, whole, 4):
            _pack_four(panels[p], k, source, k, 4)
        if whole < depth:
            for i in range(len(source)):
                for k in range(4):
                    edge[i, k] = source[i, whole + k] if whole + k < depth else 0
            _pack_four(panels[p], whole, edge[: len(source)], 0, depth - whole)


@inline
def _pack_by_depth(packed: Array, a: Array, top: int) -> None:
    """Pack a tile's rows of a transposed view into (items, TILE_ROWS), with a vector's room to spare."""
    step = numbers_per_item(packed)
    for item in range(ceil_divide(a.shape[1], step)):
        # Each vector runs on into the next items' places, which are written after it.
        store_whole(packed[item], 0, _operand(packed, a.T, item * step, top))


@inline
def _pack_by_rows(packed: Array, a: Array) -> None:
    """Pack a tile's rows into (TILE_ROWS, pairs)."""
    for i in range(len(a)):
        for k in range(0, a.shape[1], 2 * lanes(a)):
            even, odd = unzip(load(a[i], k), load(a[i], k + lanes(a)))
            store_whole(packed[i], k // 2, to_operand(packed, even, odd))


@inline
def _multiply_tiles(out: Array, left: Array, panels: Array, items: int, add: bool, rows: int) -> None:
    """One row of tiles. `rows` is a constant wherever this is inlined, so the loops over it unroll."""
    sums = registers(out)
    for p in range(ceil_divide(out.shape[1], lanes(out))):
        panel, start = panels[p], p * lanes(out)
        for i in range(rows):
            sums[i] = splat(out, 0)
            prefetch(out[i], (start + lanes(out) - 1) * item_bytes(out))
        for k in range(items):
            right = load_whole(panel[k], 0)
            for i in range(rows):
                sums[i] = dot_add(left[i, k], right, sums[i])
        for i in range(rows):
            store(out[i], start, sums[i] + load(out[i], start) if add else sums[i])


@routine
def multiply_panels(out: Array, a: Array, panels: Array, add: bool) -> None:
    """out ← a·b, or out + a·b, where b is packed in `panels`. The depth is at least 1."""
    by_rows = scratch(panels, (TILE_ROWS, MAX_DEPTH // 2 + lanes(a)))
    by_depth = scratch(panels, (MAX_DEPTH + lanes(a), TILE_ROWS))
    step = depth_step(a.shape[1])
    for k in range(0, a.shape[1], step):
        part, right = a[:, k : k + step], panels[:, k // numbers_per_item(panels) :]
        items, adds = ceil_divide(part.shape[1], numbers_per_item(panels)), add or k > 0
        for top in range(0, len(out), TILE_ROWS):
            if a.strides[1] != item_bytes(a):
                _pack_by_depth(by_depth, part, top)
                left = by_depth.T
            elif numbers_per_item(panels) == 2:
                _pack_by_rows(by_rows, part[top : top + TILE_ROWS])
                left = by_rows
            else:
                left = retyped(part[top:], panels)
            tiles = out[top : top + TILE_ROWS]
            if len(tiles) == TILE_ROWS:
                _multiply_tiles(tiles, left, right, items, adds, TILE_ROWS)
                continue
            if len(tiles) & 4:
                _multiply_tiles(tiles, left, right, items, adds, 4)
                left, tiles = left[4:], tiles[4:]
            if len(tiles) & 2:
                _multiply_tiles(tiles, left, right, items, adds, 2)
                left, tiles = left[2:], tiles[2:]
            if len(tiles) & 1:
                _multiply_tiles(tiles, left, right, items, adds, 1)
