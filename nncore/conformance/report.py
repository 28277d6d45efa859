"""What a conformance run found."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any, Literal

Verdict = Literal["passed", "failed", "skipped"]
Implementation = Literal["native", "composed", "missing", "system"]
"""What ran: the backend's own code, the specification's definition, a missing op, or several ops."""

VERDICTS: tuple[Verdict, ...] = ("passed", "failed", "skipped")


@dataclass(frozen=True)
class Result:
    """How one case ended. `detail` is the fault, or the reason for a skip."""

    backend: str
    op: str
    case: str
    implementation: Implementation
    outcome: Verdict
    detail: str = ""

    @property
    def command(self) -> str:
        """The line that runs this case again."""
        return f"nncore conform --backend {self.backend} --op {self.op} --case {self.case}"

    def __str__(self) -> str:
        return f"{self.op} {self.outcome}: {self.detail}\n    {self.command}"


@dataclass(frozen=True)
class OpSummary:
    """How many cases of one op passed, failed and were skipped."""

    op: str
    implementation: Implementation
    passed: int
    failed: int
    skipped: int


@dataclass(frozen=True)
class Report:
    """Every result of one run."""

    backend: str
    device: str
    results: list[Result]
    seconds: float

    def having(self, outcome: Verdict) -> list[Result]:
        return [result for result in self.results if result.outcome == outcome]

    @property
    def failures(self) -> list[Result]:
        return self.having("failed")

    def tallies(self) -> list[OpSummary]:
        counts = Counter((result.op, result.outcome) for result in self.results)
        kinds = {result.op: result.implementation for result in self.results}
        kinds |= {result.op: "missing" for result in self.results if result.implementation == "missing"}
        return [
            OpSummary(op, kind, *(counts[op, outcome] for outcome in VERDICTS)) for op, kind in kinds.items()
        ]

    def skip_reasons(self) -> Counter[str]:
        return Counter(result.detail for result in self.having("skipped"))

    def as_json(self) -> dict[str, Any]:
        return {
            "backend": self.backend,
            "device": self.device,
            "seconds": round(self.seconds, 2),
            **{outcome: len(self.having(outcome)) for outcome in VERDICTS},
            "ops": [asdict(tally) for tally in self.tallies()],
            "skip_reasons": dict(self.skip_reasons()),
            "failures": [
                {"op": result.op, "case": result.case, "detail": result.detail, "command": result.command}
                for result in self.failures
            ],
        }
