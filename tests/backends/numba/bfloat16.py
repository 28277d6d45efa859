"""bfloat16 rounding, and stand-ins for the AVX-512 instructions that do it and multiply."""

import numpy as np
from llvmlite import ir

from nncore_jit.compiler.operands import BFloat
from nncore_jit.compiler.rules import I32, Code

I16 = ir.IntType(16)


def rounded(x):
    bits = x.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32).astype(np.float64)


def _convert(code, floats, result):
    """VCVTNEPS2BF16 for finite numbers: element i is float i's upper half, rounded with ties to even."""
    count = floats.type.count
    words = ir.VectorType(I32, count)
    bits, sixteen = code.bitcast(floats, words), words([16] * count)
    bias = code.add(code.and_(code.lshr(bits, sixteen), words([1] * count)), words([0x7FFF] * count))
    upper = code.trunc(code.lshr(code.add(bits, bias), sixteen), ir.VectorType(I16, count))
    return code.bitcast(upper, result)


def _dot(code, total, *factors):
    """VDPBF16PS: sum i gains the product of elements 2i + 1, and then that of elements 2i."""
    words = ir.VectorType(I32, 16)

    def widened(factor, first):
        elements = code.bitcast(factor, ir.VectorType(I16, 32))
        chosen = code.zext(code.shuffle(elements, elements, range(first, 32, 2)), words)
        return code.bitcast(code.shl(chosen, words([16] * 16)), total.type)

    for first in (1, 0):
        total = code.lanewise("fmuladd", *(widened(factor, first) for factor in factors), total)
    return total


def model_instructions():
    """Replace both instructions for the rest of the process. Return a set that gathers those used."""
    used, real_intrinsic = set(), Code.intrinsic

    def fptrunc(code, floats, result):
        if not isinstance(result.element, BFloat):
            return code.builder.fptrunc(floats, result)
        used.add("vcvtneps2bf16")
        return _convert(code, floats, result)

    def intrinsic(code, name, result, *arguments):
        if name != "x86.avx512bf16.dpbf16ps.512":
            return real_intrinsic(code, name, result, *arguments)
        used.add("vdpbf16ps")
        return _dot(code, *arguments)

    Code.fptrunc, Code.intrinsic = fptrunc, intrinsic
    return used
