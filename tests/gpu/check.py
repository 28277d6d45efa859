"""Everything that needs a GPU, as one table. The status is 0 only when every check passed."""

import argparse
import math
import sys
import time
from pathlib import Path

import nncore
from tests.gpu import accuracy, correctness, everyday, speed, timing
from tests.gpu.table import Row, print_table

PARTS = ("speed", "everyday", "accuracy", "conformance", "sanitizer", "training")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "ptb", type=Path, help="the folder with ptb.train.txt, ptb.valid.txt and ptb.test.txt"
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    if not (options.ptb / "ptb.train.txt").is_file():
        parser.error(f"{options.ptb} has no ptb.train.txt")
    try:
        device, started = nncore.get_backend("cupy").device, time.perf_counter()
    except nncore.NncoreError as error:
        sys.exit(str(error))

    def rows():
        yield Row("GPU", device)
        # Timing needs a quiet machine. The other checks share it.
        entries = speed.entries() if "speed" in options.only else {}
        entries |= everyday.entries(options.ptb) if "everyday" in options.only else {}
        seconds = timing.measure(entries) if entries else {}
        if failed := sum(map(math.isnan, seconds.values())):
            yield Row("Timed jobs", f"{failed} of {len(seconds)} failed", False)
        if "speed" in options.only:
            yield from speed.rows(seconds)
        if "everyday" in options.only:
            yield from everyday.rows(seconds, options.ptb)
        yield Row("Time so far", f"{time.perf_counter() - started:.0f} s")
        if "accuracy" in options.only:
            yield from accuracy.rows()
        yield from correctness.rows(options.only, options.ptb)
        yield Row("Time in all", f"{time.perf_counter() - started:.0f} s")

    sys.exit(any(row.passed is False for row in print_table(rows())))


if __name__ == "__main__":
    main()
