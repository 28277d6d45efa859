"""An array held in a Python list."""

import array
import math
from collections.abc import Iterable
from typing import Any

from nncore_spec import DType, Shape

TYPE_CODES = {"float32": "f", "float64": "d", "int64": "q"}


class ListArray:
    """The elements in row-major order, each rounded to the dtype."""

    def __init__(self, elements: Iterable[Any], shape: Shape, dtype: DType) -> None:
        self.elements: list[Any] = array.array(TYPE_CODES[dtype], elements).tolist()
        self.shape = tuple(shape)
        self.dtype = dtype

    def __repr__(self) -> str:
        return f"ListArray({self.elements}, {self.shape}, {self.dtype!r})"

    def like(self, elements: Iterable[Any]) -> "ListArray":
        """Other elements, under this array's shape and dtype."""
        return ListArray(elements, self.shape, self.dtype)

    def blocks(self, axis: int) -> list[list[Any]]:
        """The elements, cut into one block for each index of the axes before `axis`."""
        count, size = math.prod(self.shape[:axis]), math.prod(self.shape[axis:])
        return [self.elements[i * size : (i + 1) * size] for i in range(count)]

    def lines(self, axis: int) -> list[list[Any]]:
        """Every run of elements along `axis`. Those of a matrix are its columns (0) or its rows (1)."""
        stride = math.prod(self.shape[axis + 1 :])
        return [block[i::stride] for block in self.blocks(axis) for i in range(stride)]

    def rows(self) -> list[list[Any]]:
        """One list for each index of the first axis."""
        return self.blocks(1)

    def columns(self) -> list[list[Any]]:
        return self.lines(0)

    def stretched(self, shape: Shape) -> list[Any]:
        """The elements, repeated along axes of size 1 until they fill `shape`."""
        if shape == self.shape:
            return self.elements
        places = [0]
        for own, size in zip(padded(self.shape, len(shape)), shape, strict=True):
            places = [place * own + i % own for place in places for i in range(size)]
        return [self.elements[place] for place in places]


def padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def broadcast_shape(shapes: list[Shape]) -> Shape:
    """Line the shapes up on the right. A size of 1 gives way to any other."""
    rank = max(map(len, shapes))
    by_axis = zip(*(padded(shape, rank) for shape in shapes), strict=True)
    return tuple(next((size for size in sizes if size != 1), 1) for sizes in by_axis)
