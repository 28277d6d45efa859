"""Gives a peer the scoring batch size, and the form of its training step, that suit it best."""

import timeit

from tests.benchmarks.contenders import in_bursts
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


def fastest_training(forms, wait):
    """`forms` maps each function that trains to the number of steps that one call takes."""

    def seconds(form):
        trial = timeit.repeat(
            lambda: ([form() for _ in range(16 // forms[form])], wait()), number=1, repeat=9
        )
        return min(trial)

    best = min(forms, key=seconds) if len(forms) > 1 else next(iter(forms))
    calls = in_bursts(best, wait)
    return Job(lambda: calls.advance() * forms[best])
