"""The dtypes, sizes and options that many ops are tried with."""

from typing import get_args

from nncore_spec.samples.draw import Rows, Variant
from nncore_spec.types import Activation

FLOATS: tuple[Variant, ...] = ("float32", "float64")
ALL_DTYPES: tuple[Variant, ...] = (*FLOATS, "int64")
INTEGERS: tuple[Variant, ...] = ("int64",)
PRODUCTS: tuple[Variant, ...] = ("float32", "reduced", "float64")

TINY = [1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 17]
FEW = [1, 2, 3, 4, 5, 8]
"""The rows of a single call, for which a backend may have kernels of their own."""
TILES = (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
EDGES = [*(tile + by for tile in TILES for by in (-1, 0, 1)), 1, 2, 6]
"""Sizes on, below and above the edges of vectors, register tiles and thread blocks."""
LONG = [511, 512, 513, 1023, 1024, 1025, 2049, 4097, 10_007]
SHAPES = [(), (0,), (1,), (7,), (17,), (0, 3), (3, 0), (5, 9), (2, 3, 4), (2, 1, 3, 2)]
LARGE_SHAPES = [(31,), (32,), (33,), (255,), (257,), (1025,), (65, 63), (3, 129, 17), (517, 301)]
ACTIVATIONS = list(get_args(Activation))
ROW_KINDS = list(get_args(Rows))
RATES = [None, None, 0.0, 0.1, 0.3, 0.5, 0.9]
BOTH = [False, True]
