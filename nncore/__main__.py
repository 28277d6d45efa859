"""`python -m nncore` is the `nncore` command."""

from nncore.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
