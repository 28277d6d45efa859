"""One share of the conformance suite, in a process of its own."""

import argparse
import sys

import cupy

from nncore.conformance import conform
from nncore.conformance.runner import subjects
from nncore_spec.records import OPS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("share", type=int)
parser.add_argument("shares", type=int)
parser.add_argument("--sanitized", nargs="*", metavar="OP", help="small cases only, of these ops or all ops")
options = parser.parse_args()

quick = options.sanitized is not None
if quick:
    cupy.cuda.set_allocator(None)  # Inside a pool's large blocks the sanitizer could not see an overrun.
everything = list(OPS) if quick else subjects()
report = conform("cupy", (options.sanitized or everything)[options.share :: options.shares], quick=quick)
print(*report.failures, f"{len(report.having('passed'))} passed, {len(report.failures)} failed", sep="\n")
sys.exit(bool(report.failures))
