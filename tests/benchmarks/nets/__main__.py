"""Hand-built nets, linear models, files and start-up: `python -m tests.benchmarks.nets [GROUP...]`."""

import sys
from importlib import import_module

GROUPS = ("pytorch", "linear", "files", "start_up")

if __name__ == "__main__":
    for group in sys.argv[1:] or GROUPS:
        print(f"\n| {group} | nncore | Peer | Times as fast |\n|---|---|---|---|")
        for row in import_module(f"{__package__}.{group}").rows():
            print(row, flush=True)
