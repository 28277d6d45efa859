"""The base class of every backend."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore_spec.checking import checked
from nncore_spec.composites.bags import BagOps
from nncore_spec.composites.batches import BatchOps
from nncore_spec.composites.class_softmax import ClassSoftmaxOps
from nncore_spec.composites.embeddings import EmbeddingOps
from nncore_spec.composites.layers import LayerOps
from nncore_spec.composites.optimisers import OptimiserOps
from nncore_spec.composites.output_layer import OutputLayerOps
from nncore_spec.composites.perceptron import PerceptronOps
from nncore_spec.composites.trees import TreeOps
from nncore_spec.records import OPS
from nncore_spec.types import Array, Precision


class Definitions(
    OptimiserOps,
    PerceptronOps,
    ClassSoftmaxOps,
    BatchOps,
    LayerOps,
    EmbeddingOps,
    BagOps,
    OutputLayerOps,
    TreeOps,
):
    """Every op as the specification declares it: primitives abstract, composites defined."""


class Backend(Definitions):
    """Subclass this, implement the primitives, and override the composites that should be faster.

    Each op of a subclass is wrapped in the argument check of its record, so all backends refuse the
    same calls with the same message. Ops may be called from several threads at once.
    """

    name: str
    device: str = "CPU"
    """What the backend runs on, in words."""
    has_reduced_precision: bool = False
    """Whether `reduced` matrix products are faster here than float32 ones."""
    scoring_rows: int = 2048
    """How many examples to score at once: enough to keep the hardware busy, and few enough for its caches."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, op in OPS.items():
            method = getattr(cls, name)
            if (op.takes or op.rule) and not hasattr(method, "checks_arguments"):
                setattr(cls, name, checked(op, getattr(Definitions, name), method))

    @classmethod
    def implements(cls, op: str) -> bool:
        """Whether this backend has its own code for the op, and not just the specification's."""
        return inspect.unwrap(getattr(cls, op)) is not getattr(Definitions, op)

    def resolve_precision(self, precision: Precision | Literal["auto"]) -> Precision:
        """Turn `auto` into what suits this hardware."""
        if precision == "auto":
            return "reduced" if self.has_reduced_precision else "float32"
        return precision

    def record(self, step: Callable[[], None]) -> Callable[[int], None]:
        """Return `run`, where `run(n)` has the effect of calling `step` n times.

        A backend may record the ops of one call and replay them. So `step` makes the same op calls each
        time, transfers nothing to or from the host, and leaves its results in arrays that it changes in
        place. Between runs the caller may read those arrays, and change any array in place.
        """

        def run(times: int) -> None:
            for _ in range(times):
                step()

        return run

    def record_function(
        self, function: Callable[..., Sequence[Array]], *examples: NDArray[Any]
    ) -> Callable[..., list[NDArray[Any]]]:
        """Turn a function of arrays into one of host values, shaped and typed like `examples`.

        It serves many small calls. `function` keeps the rules of `record` and changes nothing in place.
        What is returned gives new NumPy arrays at each call, and serves one thread at a time.
        """
        inputs = [self.from_numpy(example) for example in examples]
        outputs = [self.full(result.shape, 0, self.dtype(result)) for result in function(*inputs)]

        def step() -> None:
            for output, result in zip(outputs, function(*inputs), strict=True):
                self.assign(output, result)

        run = self.record(step)

        def call(*values: ArrayLike) -> list[NDArray[Any]]:
            for array, example, value in zip(inputs, examples, values, strict=True):
                self.assign(array, self.from_numpy(np.asarray(value, example.dtype)))
            run(1)
            return [self.to_numpy(output) for output in outputs]

        return call

    def record_shared(
        self, function: Callable[..., Sequence[Array]], *inputs: NDArray[Any]
    ) -> Callable[[], Sequence[NDArray[Any]]]:
        """`record_function` without its copies, for a backend whose arrays are in the host's memory.

        Each call reads the C-contiguous `inputs` as they are then. It may overwrite the last one's results.
        """
        return partial(self.record_function(function, *inputs), *inputs)

    def synchronize(self) -> None:
        """Wait until all earlier ops have finished."""

    def set_threads(self, count: int) -> None:
        """Use at most `count` CPU threads, if the backend has threads of its own."""
