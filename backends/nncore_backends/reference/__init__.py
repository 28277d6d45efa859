"""The reference backend: lists, loops and `math`, to be read beside the slides. Start at `formulas`."""

from nncore_backends.reference.backend import ReferenceBackend


def build() -> ReferenceBackend:
    return ReferenceBackend()
