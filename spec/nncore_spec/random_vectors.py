"""Test vectors for `nncore_spec.random`. A change to these numbers would change every seeded run."""

from typing import NamedTuple


class UniformVector(NamedTuple):
    """`uniform` gives these integers times 2⁻²⁴, from index `offset` on."""

    seed: int
    step: int
    stream: int
    offset: int
    integers: tuple[int, ...]


class ShuffleVector(NamedTuple):
    """`shuffled_batch` gives this batch out of `total` examples."""

    seed: int
    step: int
    stream: int
    total: int
    batch: tuple[int, ...]


UNIFORM_VECTORS = (
    UniformVector(0, 0, 0, 0, (193842, 12774168, 10899008, 14693071)),
    UniformVector(1, 0, 0, 0, (10803109, 5761746, 10363813, 12912986)),
    UniformVector(0, 1, 0, 0, (8891729, 10397979, 13703675, 15074094)),
    UniformVector(0, 0, 1, 0, (1053921, 6270039, 1879000, 5249102)),
    UniformVector(2027, 12345, 7, 1000000, (4442228, 12401336, 11694414, 14631956)),
    UniformVector(4294967295, 2147483648, 3, 4294967294, (13334573, 6997289, 5738738, 15831926)),
)

SHUFFLE_VECTORS = (
    ShuffleVector(0, 0, 0, 10, (1, 5, 4, 7, 3, 8, 0, 9, 6, 2)),
    ShuffleVector(0, 1, 0, 10, (4, 1, 3, 5, 8, 2, 0, 7, 6, 9)),
    ShuffleVector(7, 3, 1, 5, (2, 1, 0, 2)),
    ShuffleVector(2027, 12345, 2, 929589, (868066, 455361, 270982, 5985)),
)
