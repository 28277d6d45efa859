"""What kernels may use beyond numba's scalars, loops and array views.

A primitive has no body here. `nncore_jit.compiler` gives it its LLVM code, so a process that finds its
kernels in the cache never imports numba.

A `Vector` holds `lanes(x)` numbers, and has Python's arithmetic, bitwise and comparison operators. A
scalar beside a vector is converted to the vector's type. A row is a one-dimensional array whose elements
are adjacent. Where an argument is called `like`, only its element type matters.
"""

from typing import Any, TypeAlias

from nncore_jit.declarations import Function, declare, prefetch, primitive
from nncore_jit.target import CACHE_LINE
from nncore_spec import Array, random

Vector: TypeAlias = Any


def inline(function: Function) -> Function:
    """Let compiled code call `function`, at no cost."""
    return declare(function, inline=True)


def routine(function: Function) -> Function:
    """Let compiled code call `function`, which is too large to copy into each caller."""
    return declare(function)


def kernel(function: Function) -> Function:
    """Mark a function for `launch`. Its first two arguments are its task's number and the number of tasks."""
    return routine(function)


for _function in (random.mix, random.keys, random.bits, random.uniform_integer, random.scramble):
    inline(_function)


@inline
def ceil_divide(count: int, size: int) -> int:
    return (count + size - 1) // size


@inline
def share(task: int, tasks: int, count: int, unit: int) -> tuple[int, int]:
    """The start and stop of one task's even share of `count` items. Shares start at multiples of `unit`."""
    units = ceil_divide(count, unit)
    return min(units * task // tasks * unit, count), min(units * (task + 1) // tasks * unit, count)


@inline
def share_range(task: int, tasks: int, count: int, step: int) -> range:
    """One task's even share of `range(0, count, step)`."""
    start, stop = share(task, tasks, count, step)
    return range(start, stop, step)


# Vectors


@primitive
def lanes(like: Array | Vector) -> Any:
    """How many numbers a vector holds. It is a constant."""


@primitive
def item_bytes(like: Array | Vector) -> Any:
    """The size of one element. It is a constant."""


@primitive
def splat(like: Array | Vector, value: float) -> Vector:
    """`value` in every lane."""


@primitive
def lane_numbers(like: Array | Vector) -> Vector:
    """0, 1, 2, … as unsigned 32-bit words."""


@primitive
def convert(like: Array, x: Vector) -> Vector:
    """The same lanes in another type, as `cast` converts them. A comparison gives 1 or 0."""


@primitive
def load(row: Array, start: int, fill: float | Vector = 0) -> Vector:
    """The elements from `start` on, and `fill` in the lanes past the row's end.

    If `fill` is a vector, the result has as many lanes as that.
    """


@primitive
def store(row: Array, start: int, vector: Vector) -> None:
    """Write the lanes that fall before the row's end. `start` is not past that end."""


@primitive
def load_whole(row: Array, start: int) -> Vector:
    """`load`, where the caller knows that all lanes lie in the row."""


@primitive
def store_whole(row: Array, start: int, vector: Vector) -> None:
    """`store`, where the caller knows that all lanes lie in the row."""


@primitive
def item(row: Array, index: int) -> Any:
    """row[index], without the arithmetic that strides and negative indices need."""


@primitive
def load_columns(matrix: Array, start: int, rows: int) -> Any:
    """Four columns from `start` on, as four vectors. Lanes past the first `rows` repeat the last of those."""


@primitive
def join(low: Vector, high: Vector) -> Vector:
    """A vector twice as wide. Long chains of arithmetic keep the processor busier on one of these."""


@primitive
def halves(x: Vector) -> Any:
    """The two vectors that were joined."""


@primitive
def fma(a: Vector, b: Vector, c: Vector) -> Vector:
    """a·b + c, in one instruction where there is one."""


@primitive
def select(condition: Vector, a: Vector, b: Vector) -> Vector:
    """a in the lanes where a comparison holds, and b in the others."""


@primitive
def sqrt(x: Vector) -> Vector:
    """√x."""


@primitive
def shift_to_exponent(x: Vector) -> Vector:
    """The floats whose exponent fields are the lowest bits of x."""


@primitive
def split_float(x: Vector) -> Any:
    """m in [1, 2) and the whole number n, where x = m·2ⁿ is positive, finite and normal."""


@primitive
def lane_sum(x: Vector) -> Any:
    """The sum of the lanes."""


@primitive
def lane_bits(condition: Vector) -> Any:
    """The integer whose bit i says whether a comparison holds in lane i."""


@inline
def any_lane(condition: Vector) -> bool:
    return bool(lane_bits(condition) != 0)


@primitive
def lowest_bit(bits: int) -> Any:
    """The place of the lowest bit that is set."""


@primitive
def bit_length(bits: int) -> Any:
    """One more than the place of the highest bit that is set, or 0."""


@primitive
def clear_lowest_bit(bits: int) -> Any:
    """bits & (bits − 1). Written so, it would be undefined for bit 63: numba's integers may not overflow."""


@primitive
def lane_max(x: Vector) -> Any:
    """The largest lane. NaN may be passed over."""


# Operands of matrix products. An array of uint32 holds two bfloat16 numbers in each element.


@primitive
def numbers_per_item(like: Array) -> Any:
    """2 for an array of bfloat16 pairs, and otherwise 1. It is a constant."""


@primitive
def to_operand(like: Array, first: Vector, second: Vector) -> Vector:
    """Each lane of both vectors as a bfloat16 pair, if `like` holds pairs. Otherwise just `first`."""


@primitive
def pair_neighbours(like: Array, low: Vector, high: Vector) -> Vector:
    """Two vectors laid end to end as bfloat16 pairs, if `like` holds pairs. Otherwise just `low`."""


@primitive
def dot_add(item: Any, operand: Vector, total: Vector) -> Vector:
    """total + item·operand in each lane, where the product of two pairs is their dot product."""


# Products of 8-bit integers. An array of int32 holds four of them in each element.


@primitive
def store_low_bytes(row: Array, start: int, vector: Vector) -> None:
    """Write the lowest 8 bits of each 32-bit lane, from the row's byte `start` on. All must fit."""


@primitive
def byte_dot_add(item: Any, operand: Vector, total: Vector) -> Vector:
    """total + the dot product of the bytes of `item` and of `operand`, in each lane. No byte is −128.

    Where `BYTE_OFFSET` is not 0, the bytes of `item` have no sign.
    """


# Memory


@primitive
def registers(like: Array) -> Any:
    """An array of TILE_ROWS vectors. They stay in registers if every loop over them has a constant length."""


@primitive
def scratch(like: Array, shape: tuple[int, ...]) -> Array:
    """An uninitialised array on the stack. Keep it small, and make it outside any loop."""


@primitive
def retyped(array: Array, like: Array) -> Array:
    """The same memory under another element type of the same size."""


@primitive
def address(array: Array) -> Any:
    """Where the array starts in memory."""


@inline
def fetch(row: Array, start: int, count: int) -> None:
    """Start to fetch `count` elements from `start` on, which may lie past the row's end."""
    for offset in range(0, count * item_bytes(row), CACHE_LINE):
        prefetch(address(row) + start * item_bytes(row) + offset)


# Threads. Atomic operations are on int64 arrays, and sequentially consistent.


@primitive
def atomic_load(words: Array, index: int) -> Any:
    """words[index]."""


@primitive
def atomic_swap(words: Array, index: int, value: int) -> Any:
    """Set words[index], and return its old value."""


@primitive
def atomic_add(words: Array, index: int, amount: int) -> Any:
    """Add to words[index], and return its old value."""


@primitive
def atomic_replace(words: Array, index: int, expected: int, value: int) -> Any:
    """Set words[index] only if it equals `expected`, and say whether it did."""


@primitive
def pause() -> None:
    """Tell the processor that this thread is spinning."""


@primitive
def swap_float_mode(mode: int) -> Any:
    """Set x86's MXCSR register and return its old value. Other processors need no such thing."""


@primitive
def call(address: int, first: int, second: int) -> Any:
    """Call a C function that takes up to two words. If it returns an int, only the low 32 bits count."""
