"""Times calls, and holds one row of the table."""

import statistics
import time
from dataclasses import dataclass

ROUNDS, ROUND_SECONDS = 5, 0.02


def seconds(call):
    """The median time of one call, once a first call has warmed every cache."""
    call()
    times = []
    for _ in range(ROUNDS):
        calls, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < ROUND_SECONDS:
            call()
            calls += 1
        times.append(elapsed / calls)
    return statistics.median(times)


def in_words(duration):
    scale, unit = (1e6, "µs") if duration < 1e-3 else (1e3, "ms") if duration < 1 else (1, "s")
    return f"{duration * scale:.3g} {unit}"


@dataclass
class Row:
    work: str
    ours: float
    peer: float
    note: str = ""

    def __str__(self):
        cells = self.work, in_words(self.ours), in_words(self.peer), f"{self.peer / self.ours:.2f}", self.note
        return f"| {' | '.join(filter(None, cells))} |"
