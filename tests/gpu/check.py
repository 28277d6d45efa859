"""Everything that needs a GPU, as one table. The status is 0 only when every check passed."""

import argparse
import sys
import time
from pathlib import Path

import nncore
from tests.gpu import accuracy, correctness, speed
from tests.gpu.table import table

PARTS = ("speed", "accuracy", "conformance", "sanitizer", "training")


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

    # Timing needs a quiet machine. The other checks share it.
    rows = speed.rows() if "speed" in options.only else []
    rows += accuracy.rows() if "accuracy" in options.only else []
    rows += correctness.rows(options.only, options.ptb)

    print(f"\n{device}, {time.perf_counter() - started:.0f} s\n\n{table(rows)}")
    sys.exit(any(row.passed is False for row in rows))


if __name__ == "__main__":
    main()
