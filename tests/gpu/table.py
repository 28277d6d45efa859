"""The table of results."""

from typing import NamedTuple

VERDICTS = {True: "passed", False: "FAILED", None: ""}


class Row(NamedTuple):
    check: str
    result: str
    passed: bool | None = None
    """None for a figure that has no target."""


def print_table(rows):
    """Print and return the rows. Each appears as it comes, so a run that is cut short shows its results."""
    print("| Check | Result | |\n|---|---|---|")
    printed = []
    for row in rows:
        print(f"| {row.check} | {row.result} | {VERDICTS[row.passed]} |", flush=True)
        printed.append(row)
    return printed
