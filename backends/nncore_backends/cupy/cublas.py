"""Matrix products through cuBLASLt itself, because CuPy's wrapper refuses to run under graph capture."""

import ctypes
import math
import weakref
from ctypes import byref, c_double, c_float, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from functools import lru_cache
from typing import Any, NamedTuple

import cupy
from cuda.pathfinder import load_nvidia_dynamic_lib

from nncore_backends.cupy.device import DTYPE_NAMES, Product
from nncore_backends.cupy.sources import BFLOAT16
from nncore_spec import Array

DATA_TYPES = {"float32": 0, "float64": 1, BFLOAT16: 14}
COMPUTE_TYPES = {"float32": 68, "float64": 70}
"""Neither of these allows TF32."""
TRANSPOSE_ATTRIBUTES = (3, 4)
BATCH_COUNT, BATCH_STRIDE = 5, 6
WORKSPACE_LIMIT = 1
ALIGNMENT_ATTRIBUTES = (5, 6, 7, 8)
ALLOCATION_FAILED = 3
WORKSPACE_BYTES = 32 << 20


class Layout(NamedTuple):
    """A batch of column-major matrices. A row-major matrix is the transpose of one."""

    dtype: str
    rows: int
    columns: int
    leading: int
    batch_stride: int
    alignment: int


class Heuristic(ctypes.Structure):
    _fields_ = (("algorithm", c_uint64 * 8), ("workspace", c_size_t), ("rest", c_int32 * 6))


class Plan(NamedTuple):
    operation: c_void_p
    layouts: list[c_void_p]
    heuristic: Heuristic


class Cublas:
    """The algorithm is the library's first suggestion for the shapes. It is never timed, so runs repeat."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(load_nvidia_dynamic_lib("cublasLt").abs_path)
        self._library.cublasLtGetStatusString.restype = ctypes.c_char_p
        self._handle = self._create("")
        self._plan = lru_cache(maxsize=512)(self._make_plan)

    def multiply(self, product: Product) -> None:
        """Launch the product on the current stream, as outᵀ = bᵀ·aᵀ in column-major terms."""
        a, b, out, transpose_a, transpose_b = product
        parts = len(out)
        layouts = (
            _layout(b, parts, depth_axis=int(transpose_b)),
            _layout(a, parts, depth_axis=int(not transpose_a)),
            _layout(out[0], 1, 0)._replace(batch_stride=out.strides[0] // out.itemsize),
        )
        plan = self._plan(layouts, parts, (transpose_b, transpose_a))
        workspace = cupy.cuda.alloc(plan.heuristic.workspace)
        number = c_double if layouts[2].dtype == "float64" else c_float
        first, second, result = (
            (c_void_p(array.data.ptr), layout)
            for array, layout in zip((b, a, out), plan.layouts, strict=True)
        )
        self._call(
            "Matmul",
            *(
                self._handle,
                plan.operation,
                byref(number(1)),
                *first,
                *second,
                byref(number(0)),
                *result,
                *result,
            ),
            *(byref(plan.heuristic), c_void_p(workspace.ptr), c_size_t(plan.heuristic.workspace)),
            c_void_p(cupy.cuda.get_current_stream().ptr),
        )

    def _make_plan(self, layouts: tuple[Layout, ...], parts: int, transposes: tuple[bool, bool]) -> Plan:
        dtype = layouts[2].dtype
        operation = self._create("MatmulDesc", COMPUTE_TYPES[dtype], DATA_TYPES[dtype])
        for attribute, transpose in zip(TRANSPOSE_ATTRIBUTES, transposes, strict=True):
            self._set("MatmulDesc", operation, attribute, c_int32(transpose))

        handles = []
        for layout in layouts:
            sizes = map(c_int64, (layout.rows, layout.columns, layout.leading))
            handles.append(self._create("MatrixLayout", DATA_TYPES[layout.dtype], *sizes))
            if parts > 1:
                self._set("MatrixLayout", handles[-1], BATCH_COUNT, c_int32(parts))
                self._set("MatrixLayout", handles[-1], BATCH_STRIDE, c_int64(layout.batch_stride))

        preference = self._create("MatmulPreference")
        self._set("MatmulPreference", preference, WORKSPACE_LIMIT, c_uint64(WORKSPACE_BYTES))
        for attribute, layout in zip(ALIGNMENT_ATTRIBUTES, (*layouts, layouts[2]), strict=True):
            self._set("MatmulPreference", preference, attribute, c_uint32(layout.alignment))
        heuristic, found = Heuristic(), c_int32()
        query = (self._handle, operation, *handles, handles[2], preference)
        self._call("MatmulAlgoGetHeuristic", *query, 1, byref(heuristic), byref(found))
        if not found.value:
            raise RuntimeError(f"cuBLASLt has no algorithm for {layouts}")
        return Plan(operation, handles, heuristic)

    def _create(self, kind: str, *arguments: Any) -> c_void_p:
        """A library object that lives as long as the pointer to it."""
        pointer = c_void_p()
        self._call(f"{kind}Create", byref(pointer), *arguments)
        weakref.finalize(
            pointer, self._library[f"cublasLt{kind}Destroy"], c_void_p(pointer.value)
        ).atexit = False
        return pointer

    def _set(self, kind: str, pointer: c_void_p, attribute: int, value: Any) -> None:
        self._call(f"{kind}SetAttribute", pointer, attribute, byref(value), c_size_t(ctypes.sizeof(value)))

    def _call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._library, f"cublasLt{function}")(*arguments):
            message = f"cublasLt{function} failed: {self._library.cublasLtGetStatusString(status).decode()}"
            raise MemoryError(message) if status == ALLOCATION_FAILED else RuntimeError(message)


def _layout(matrix: Array, parts: int, depth_axis: int) -> Layout:
    """The layout of a row-major matrix that is cut into `parts` along one axis."""
    shape = list(matrix.shape)
    leading = max(matrix.strides[0] // matrix.itemsize, shape[1])
    shape[depth_axis] //= parts
    stride = shape[depth_axis] * (1 if depth_axis else leading)
    alignment = math.gcd(16, matrix.data.ptr, leading * matrix.itemsize)
    return Layout(DTYPE_NAMES[matrix.dtype], shape[1], shape[0], leading, stride, alignment)
