"""Array ops that CuPy cannot record, does not check, or does not repeat exactly."""

import math
from collections.abc import Sequence

from nncore_backends.cupy.device import Device, block_size, ceil_div, cells
from nncore_backends.numpy.backend import ArrayBackend
from nncore_spec import Array, DType, Shape, TopK

SORT_TILE = 256
MERGE_WAYS = 8
MOST_SELECTED = 32
"""Up to here, finding the largest one by one is quicker than sorting."""


class ArrayKernels(ArrayBackend):
    """Only our own kernels change an array in place, which recordings rely on."""

    gpu: Device

    def arange(self, count: int) -> Array:
        out = self.gpu.empty((count,), "int64")
        self.gpu.run("arange", count, out, count)
        return out

    def full(self, shape: Shape, value: float, dtype: DType = "float32") -> Array:
        out = self.gpu.empty(shape, dtype)
        self._fill(out, value)
        return out

    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array:
        shape = arrays[0].shape
        length = sum(array.shape[axis] for array in arrays)
        out = self.gpu.empty((*shape[:axis], length, *shape[axis + 1 :]), arrays[0].dtype)
        rows, start = _as_matrix(out, axis), 0
        for part in (_as_matrix(array, axis) for array in arrays):
            self._copy(part, rows[:, start : start + part.shape[1]])
            start += part.shape[1]
        return out

    def slice(self, x: Array, axis: int, start: int, stop: int) -> Array:
        out = self.gpu.empty((*x.shape[:axis], stop - start, *x.shape[axis + 1 :]), x.dtype)
        inner = math.prod(x.shape[axis + 1 :])
        self._copy(_as_matrix(x, axis)[:, start * inner : stop * inner], _as_matrix(out, axis))
        return out

    def assign(self, target: Array, source: Array) -> None:
        self._copy(_as_matrix(source, 0), _as_matrix(target, 0))

    def cumsum(self, x: Array) -> Array:
        out, width = self._like(x), x.shape[-1]
        self.gpu.run_blocks(
            "running_sums", x.size // max(width, 1), block_size(math.isqrt(width)), x, width, out
        )
        return out

    def argsort(self, x: Array) -> Array:
        return self._sort(x)[1]

    def top_k(self, x: Array, k: int) -> TopK:
        if k <= MOST_SELECTED:
            out, (rows, width) = TopK(self._like(x, len(x), k), self.gpu.empty((len(x), k), "int64")), x.shape
            self.gpu.run_blocks("select_largest", rows, block_size(cells(1, width)), x, width, k, *out)
            return out
        indices = self.slice(self._sort(x, descending=True)[1], 1, 0, k)
        return TopK(self._pick(x, indices, k), indices)

    def pick(self, x: Array, columns: Array) -> Array:
        return self._pick(x, columns, 1)

    def gather(self, table: Array, indices: Array) -> Array:
        out = self.gpu.empty((*indices.shape, *table.shape[1:]), table.dtype)
        width, count = math.prod(table.shape[1:]), indices.size
        self.gpu.cover("gather_rows", (count, max(width, 1)), table, len(table), width, indices, count, out)
        return out

    def _like(self, x: Array, *shape: int) -> Array:
        """An unset array with the dtype of x, and its shape unless one is given."""
        return self.gpu.empty(shape or x.shape, x.dtype)

    def _fill(self, out: Array, value: float) -> None:
        self.gpu.cover("fill", (1, out.size), out, out.size, value)

    def _copy(self, source: Array, out: Array) -> None:
        """Copy between matrices whose rows may have gaps."""
        source_stride, out_stride = (matrix.strides[0] // matrix.itemsize for matrix in (source, out))
        self.gpu.cover("copy_rows", out.shape, source, source_stride, out, out_stride, *out.shape)

    def _pick(self, x: Array, columns: Array, count: int) -> Array:
        out = self._like(x, *columns.shape)
        self.gpu.run("pick_columns", out.size, x, *x.shape, columns, count, out)
        return out

    def _check_range(self, indices: Array, rows: int) -> None:
        self.gpu.run("check_indices", indices.size, indices, indices.size, rows)

    def _sort(self, x: Array, descending: bool = False) -> tuple[Array, Array]:
        """The sorted keys of the last axis, and where they came from. An integer's key is itself."""
        length = x.shape[-1]
        keys, order = (self.gpu.empty(x.shape, "int64") for _ in range(2))
        tiles = math.prod(x.shape[:-1]) * ceil_div(length, SORT_TILE)
        self.gpu.run_blocks(
            "sort_tiles", tiles, block_size(length, SORT_TILE), x, length, descending, keys, order
        )
        stretch = SORT_TILE
        while stretch < length:
            merged = self._like(keys), self._like(order)
            self.gpu.run("merge_stretches", x.size, keys, order, x.size, length, stretch, MERGE_WAYS, *merged)
            (keys, order), stretch = merged, stretch * MERGE_WAYS
        return keys, order


def _as_matrix(x: Array, axis: int) -> Array:
    """A view with the axes before `axis` as its rows."""
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
