"""The NumPy backend: the primitives only, so every composite runs as the specification defines it."""

from nncore_backends.numpy.backend import ArrayBackend


def build() -> ArrayBackend:
    return ArrayBackend()
