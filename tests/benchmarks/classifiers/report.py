"""Times short calls, and prints Markdown tables."""

import timeit


def best(work):
    """The seconds that the quickest of three calls takes."""
    return min(timeit.repeat(work, number=1, repeat=3))


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")
