"""The ops of all the kernel families, on one device."""

import functools
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from nncore_backends.cupy.batches import BatchKernels
from nncore_backends.cupy.device import Device
from nncore_backends.cupy.driver import USE_CPU, is_out_of_memory
from nncore_backends.cupy.layers import LayerKernels
from nncore_backends.cupy.losses import LossKernels
from nncore_backends.cupy.optimisers import OptimiserKernels
from nncore_backends.cupy.perceptron import PerceptronKernels
from nncore_spec import Array, DeviceMemoryError, DType, DTypeError, NncoreError
from nncore_spec.records import OPS


class CupyBackend(BatchKernels, LayerKernels, LossKernels, OptimiserKernels, PerceptronKernels):
    name = "cupy"
    scoring_rows = 8192

    def __init__(self, gpu: Device) -> None:
        self.gpu, self.xp = gpu, gpu.xp
        self.device, self.has_reduced_precision = gpu.name, gpu.has_bfloat16

    def from_numpy(self, array: NDArray[Any], copy: bool = True) -> Array:
        self._refuse_while_recording()
        return super().from_numpy(array, copy)

    def to_numpy(self, x: Array) -> NDArray[Any]:
        self._refuse_while_recording()
        return self.gpu.fetch(x)

    def dtype(self, x: Array) -> DType:
        if not isinstance(x, self.xp.ndarray):  # A NumPy array would pass every other check of an op.
            raise DTypeError(f"this {type(x).__name__} is not an array on the GPU")
        return super().dtype(x)

    def record(self, step: Callable[[], None]) -> Callable[[int], None]:
        return _explaining_memory(self.gpu.record(step))

    def synchronize(self) -> None:
        self.gpu.synchronize()

    def _refuse_while_recording(self) -> None:
        if self.gpu.is_recording:
            raise NncoreError("a recorded step cannot transfer arrays to or from the host")


def _explaining_memory(op: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(op)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        try:
            return op(*arguments, **options)
        except DeviceMemoryError:
            raise
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise DeviceMemoryError(
                f"the GPU has too little free memory ({error}); use a smaller batch or model, or {USE_CPU}"
            ) from error

    return wrapper


for _name in OPS.keys() - {"dtype", "reshape", "to_numpy"}:
    setattr(CupyBackend, _name, _explaining_memory(getattr(CupyBackend, _name)))
