"""The conformance cases that follow from an op's record."""

import itertools
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from nncore_spec.op import Op
from nncore_spec.samples.draw import Arguments, Draw, Variant
from nncore_spec.samples.refusals import Refusal
from nncore_spec.samples.sweeps import Sweep
from nncore_spec.tolerances import EXACT, SUMMED

TRANSFERS = ("from_numpy", "to_numpy", "dtype")
"""The ops that involve the host, and so cannot be part of a recorded step."""

Manner = Literal["called", "replayed", "repeated", "read-only"]
"""How the op is run: once; recorded, or called again, on arrays whose contents change in between; or on
inputs that were brought in without a copy, as those of a mapped file are."""


@dataclass(frozen=True)
class Case:
    """One call of an op. Its name alone decides its arguments."""

    op: Op
    variant: Variant
    settings: Mapping[str, Any] = field(default_factory=dict)
    large: bool = False
    manner: Manner = "called"
    refusal: Refusal | None = None

    @property
    def name(self) -> str:
        """Unique within the op, and safe to type in a shell."""
        words = [self.variant, *(f"{name}={_format(value)}" for name, value in self.settings.items())]
        if self.manner != "called":
            words.append(self.manner)
        if self.refusal:
            words.append(f"{self.refusal.argument}-is-{self.refusal.fault}")
        return ",".join(words).replace(" ", "-").translate(str.maketrans("", "", "()[]'"))

    @property
    def is_exact(self) -> bool:
        """Whether the results have no allowance."""
        tolerance = self.op.tolerance
        return tolerance is EXACT or (tolerance is SUMMED and self.settings.get("values") == "halves")

    def arguments(self, round_: int = 0) -> Arguments:
        """Other rounds give other arrays of the same shapes."""
        draw = Draw(self.variant, f"{self.op.name} {self.name}", round_)
        arguments = self.op.sample(draw, **self.settings)
        if self.refusal:
            arguments[self.refusal.argument] = self.refusal.spoil(arguments.get(self.refusal.argument))
        return arguments


def cases_of(op: Op) -> list[Case]:
    """The samples in each variant, a few of them in every manner, and then the error cases."""
    found: list[Case] = []
    for variant in op.variants:
        samples = [Case(op, variant)]
        for sweep in op.sweeps:
            if variant in (sweep.variants or op.variants):
                combinations = _combinations(sweep, f"{op.name} {variant}")
                samples += [Case(op, variant, settings, sweep.large) for settings in combinations]
        found += samples if op.name in TRANSFERS else [*samples, *_in_other_manners(samples)]
    for refusal in op.refusals:
        case = Case(op, op.variants[0], refusal.settings, refusal=refusal)
        found += [case, replace(case, manner="replayed")] if refusal.in_replay else [case]
    return list({case.name: case for case in found}.values())


def _in_other_manners(samples: list[Case]) -> Iterator[Case]:
    typical, largest = samples[0], samples[-1]
    middling = next((case for case in samples if case.large), typical)
    yield replace(typical, manner="replayed")
    if typical.variant != "float64":  # These would be slow, and test nothing that float32 does not.
        yield replace(largest, manner="replayed")
        for case in (typical, middling):
            yield from (replace(case, manner="repeated"), replace(case, manner="read-only"))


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


def _format(value: Any) -> str:
    if isinstance(value, tuple):
        separator = "+" if any(isinstance(part, tuple) for part in value) else "x"
        return separator.join(map(_format, value)) or "scalar"
    return str(value)
