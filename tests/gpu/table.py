"""The table of results."""

from typing import NamedTuple

VERDICTS = {True: "passed", False: "FAILED", None: ""}


class Row(NamedTuple):
    check: str
    result: str
    passed: bool | None = None
    """None for a figure that has no target."""


def table(rows):
    lines = [f"| {check} | {result} | {VERDICTS[passed]} |" for check, result, passed in rows]
    return "\n".join(["| Check | Result | |", "|---|---|---|", *lines])
