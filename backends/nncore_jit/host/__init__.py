"""Host-side kernels: serial loops that numba compiles once, and that later runs load without numba."""

from nncore_jit.host.kernels import Kernel, kernel, prefetch

__all__ = ["Kernel", "kernel", "prefetch"]
