"""The conformance cases that follow from an op's record."""

import itertools
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from nncore_spec.draw import Draw, Variant
from nncore_spec.op import Op
from nncore_spec.samples import Arguments, Refusal, Sweep

TRANSFERS = ("from_numpy", "to_numpy", "dtype")
"""The ops that involve the host, and so cannot be part of a recorded step."""


@dataclass(frozen=True)
class Case:
    """One call of an op. Its name alone decides its arguments."""

    op: Op
    variant: Variant
    settings: Mapping[str, Any] = field(default_factory=dict)
    large: bool = False
    replayed: bool = False
    refusal: Refusal | None = None

    @property
    def name(self) -> str:
        """Unique within the op, and safe to type in a shell."""
        words = [self.variant, *(f"{name}={_spell(value)}" for name, value in self.settings.items())]
        if self.replayed:
            words.append("replayed")
        if self.refusal:
            words.append(f"{self.refusal.argument}-is-{self.refusal.fault}")
        return ",".join(words).replace(" ", "-").translate(str.maketrans("", "", "()[]'"))

    def arguments(self, round_: int = 0) -> Arguments:
        """Other rounds give other arrays of the same shapes."""
        draw = Draw(self.variant, f"{self.op.name} {self.name}", round_)
        arguments = self.op.samples.make(draw, **self.settings)
        if self.refusal:
            arguments[self.refusal.argument] = self.refusal.spoil(arguments.get(self.refusal.argument))
        return arguments


def cases_of(op: Op) -> list[Case]:
    """Samples in each variant, of which the typical and the last are also replayed, then error cases."""
    found: list[Case] = []
    for variant in op.samples.variants:
        samples = [Case(op, variant)]
        for sweep in op.samples.sweeps:
            if variant in (sweep.variants or op.samples.variants):
                combinations = _combinations(sweep, f"{op.name} {variant}")
                samples += [Case(op, variant, settings, sweep.large) for settings in combinations]
        found += samples
        if op.name not in TRANSFERS:
            # A large float64 replay takes long, and meets nothing that the float32 one does not.
            replayed = samples[:1] if variant == "float64" else [samples[0], samples[-1]]
            found += [replace(case, replayed=True) for case in replayed]
    found += [Case(op, op.samples.variants[0], each.settings, refusal=each) for each in op.refusals]
    return list({case.name: case for case in found}.values())


def _combinations(sweep: Sweep, seed: str) -> Iterator[dict[str, Any]]:
    choices = [value if isinstance(value, list) else [value] for value in sweep.settings.values()]
    if sweep.crossed:
        rows = list(itertools.product(*choices))
    else:
        # Each op and variant pairs the choices up differently. Only `random()` is stable across Pythons.
        order, count = random.Random(seed), max(map(len, choices))
        repeated = (itertools.islice(itertools.cycle(column), count) for column in choices)
        rows = list(zip(*(sorted(column, key=lambda _: order.random()) for column in repeated), strict=True))
    return (dict(zip(sweep.settings, row, strict=True)) for row in rows)


def _spell(value: Any) -> str:
    if isinstance(value, tuple):
        separator = "+" if any(isinstance(part, tuple) for part in value) else "x"
        return separator.join(map(_spell, value)) or "scalar"
    return str(value)
