"""Gives a peer the scoring batch size that suits it best."""

import timeit

from tests.benchmarks.workloads import Job

BATCHES = {"cpu": (128, 512, 2048), "cuda": (4096, 16384)}


def fastest_scoring(score, work, device):
    """`score` takes NumPy contexts of (batches, batch, context) and targets of (batches, batch)."""
    contexts, targets = work.examples()

    def cut(batch, tokens):
        count = tokens // batch * batch
        return contexts[:count].reshape(-1, batch, work.context).copy(), targets[:count].reshape(-1, batch)

    def seconds(batch):
        trial = cut(batch, 2 * max(BATCHES[device]))
        return min(timeit.repeat(lambda: score(*trial), number=1, repeat=3))

    batches = cut(min(BATCHES[device], key=seconds), len(targets))

    def advance():
        score(*batches)
        return batches[1].size

    return Job(advance)
