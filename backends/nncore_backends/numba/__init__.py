"""The tuned CPU backend: kernels written in Python, compiled through numba, and run on a pool of threads."""

from nncore_backends.numba.backend import NumbaBackend


def build() -> NumbaBackend:
    return NumbaBackend()
