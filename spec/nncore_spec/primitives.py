"""The ops that every backend implements.

An implementation may trust shapes, dtypes and options: `Backend` checks them against the op's record
first. Only the range of indices is left to it. A result never shares memory with an argument, except
where the op says so.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from nncore_spec.types import Array, DType, Operand, Precision, Shape


class Primitives(ABC):
    """Floats follow IEEE 754, without warnings, except that subnormal numbers may count as zero."""

    @abstractmethod
    def from_numpy(self, array: NDArray[Any], copy: bool = True) -> Array:
        """Bring in a NumPy array of any layout.

        With `copy=False` the caller promises that neither side will be changed, so they may share memory.
        """

    @abstractmethod
    def to_numpy(self, x: Array) -> NDArray[Any]:
        """Copy to a new NumPy array, once all earlier ops have finished."""

    @abstractmethod
    def dtype(self, x: Array) -> DType:
        """The name of the array's dtype."""

    @abstractmethod
    def cast(self, x: Array, dtype: DType) -> Array:
        """Convert to `dtype`. Floats become integers by truncation, and must then be finite and in range."""

    @abstractmethod
    def arange(self, count: int) -> Array:
        """0, 1, …, count − 1."""

    @abstractmethod
    def reshape(self, x: Array, shape: Shape) -> Array:
        """The same elements, in row-major order, under another shape. The result may share memory."""

    @abstractmethod
    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array:
        """Join the arrays along `axis`."""

    @abstractmethod
    def slice(self, x: Array, axis: int, start: int, stop: int) -> Array:
        """The elements from `start` up to `stop` along `axis`."""

    @abstractmethod
    def assign(self, target: Array, source: Array) -> None:
        """target ← source."""

    @abstractmethod
    def add(self, a: Operand, b: Operand) -> Array:
        """a + b."""

    @abstractmethod
    def subtract(self, a: Operand, b: Operand) -> Array:
        """a − b."""

    @abstractmethod
    def multiply(self, a: Operand, b: Operand) -> Array:
        """a · b."""

    @abstractmethod
    def divide(self, a: Operand, b: Operand) -> Array:
        """a / b. Division by zero gives infinity or NaN."""

    @abstractmethod
    def less(self, a: Operand, b: Operand) -> Array:
        """1 where a < b, else 0. A comparison with NaN gives 0."""

    @abstractmethod
    def equal(self, a: Operand, b: Operand) -> Array:
        """1 where a = b, else 0. A comparison with NaN gives 0."""

    @abstractmethod
    def where(self, condition: Array, a: Operand, b: Operand) -> Array:
        """a where the condition is not 0, else b. The side not taken has no effect, even if it is NaN."""

    @abstractmethod
    def exp(self, x: Array) -> Array:
        """eˣ. Overflow gives infinity."""

    @abstractmethod
    def log(self, x: Array) -> Array:
        """The natural logarithm: −∞ at 0, and NaN below it."""

    @abstractmethod
    def sqrt(self, x: Array) -> Array:
        """√x, and NaN below 0."""

    @abstractmethod
    def tanh(self, x: Array) -> Array:
        """The hyperbolic tangent."""

    @abstractmethod
    def sum(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        """The sum along `axis`, or of all elements. An empty sum is 0."""

    @abstractmethod
    def max(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        """The largest element along `axis`, or of all. NaN wins."""

    @abstractmethod
    def cumsum(self, x: Array) -> Array:
        """Running sums along the last axis: out[i] = x[0] + … + x[i]."""

    @abstractmethod
    def argsort(self, x: Array) -> Array:
        """The indices that sort the last axis upwards. Ties keep their order, and NaN comes last."""

    @abstractmethod
    def matmul(
        self,
        a: Array,
        b: Array,
        transpose_a: bool = False,
        transpose_b: bool = False,
        precision: Precision = "float32",
    ) -> Array:
        """The matrix product a·b, with either operand transposed first."""

    @abstractmethod
    def gather(self, table: Array, indices: Array) -> Array:
        """out[i] = table[indices[i]], for indices of any shape."""

    @abstractmethod
    def scatter_add(self, target: Array, indices: Array, values: Array) -> None:
        """target[indices[i]] += values[i]. Repeated indices add up, in the same order on every run."""

    @abstractmethod
    def uniform(self, shape: Shape, clock: Array, stream: int, offset: int = 0) -> Array:
        """Random numbers in [0, 1), the same on every backend.

        With clock = (seed, step), element i is `uniform_integer(*keys(seed, step, stream), offset + i)`
        times 2⁻²⁴. The functions are those of `nncore_spec.random`.
        """

    @abstractmethod
    def shuffled_batch(self, count: int, size: int, clock: Array, stream: int) -> Array:
        """The examples of one step, when each epoch visits all `count` of them in a new random order.

        With clock = (seed, step), element i has (epoch, place) = divmod(step·size + i, count). It is
        `scramble(*keys(seed, epoch, stream), place, ⌈√count⌉)`, applied again until it is below `count`.
        """
