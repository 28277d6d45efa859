"""What `nncore bench` times: one sample of each op, at the sizes of the lecture's language model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

BATCH, CONTEXT, WIDTH, WORDS = 512, 5, 300, 10_000


@dataclass(frozen=True)
class Workload:
    """The sample that the benchmark times, and what it costs."""

    settings: Mapping[str, Any]
    flops: int | None = None
    """For ops that are bound by arithmetic. The others are rated by the bytes of their arrays."""
    untouched: str | None = None
    """An argument, such as a table, of which so little is read that its bytes do not count."""


def timed(flops: int | None = None, untouched: str | None = None, **settings: Any) -> Workload:
    return Workload(settings, flops, untouched)
