"""Sweeps: the settings with which an op's sample function is called."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nncore_spec.samples.draw import Variant


@dataclass(frozen=True)
class Sweep:
    """Settings for an op's sample function. A list offers choices, and anything else is fixed."""

    settings: Mapping[str, Any]
    large: bool = False
    """Too large for the reference backend, so that NumPy in float64 gives the expected result."""
    crossed: bool = False
    """Every combination of choices is a case. Otherwise each choice appears at least once."""
    variants: tuple[Variant, ...] | None = None
    """Where only some of the op's variants apply."""


def small(only: tuple[Variant, ...] | None = None, /, **settings: Any) -> Sweep:
    return Sweep(settings, variants=only)


def crossed(only: tuple[Variant, ...] | None = None, /, **settings: Any) -> Sweep:
    return Sweep(settings, crossed=True, variants=only)


def large(only: tuple[Variant, ...] | None = None, /, **settings: Any) -> Sweep:
    return Sweep(settings, large=True, variants=only)
