"""The reference backend: lists, loops and `math`, written to be read beside the slides."""

from nncore_backends.reference.formulas import ReferenceBackend


def build() -> ReferenceBackend:
    return ReferenceBackend()
