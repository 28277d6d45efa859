"""The LLVM code of everything that `language` declares. Only `compiler` imports this package."""

from nncore_backends.numba.machine.lowering import operands, system, vectors

__all__ = ["operands", "system", "vectors"]
