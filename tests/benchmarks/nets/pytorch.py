"""Tensors and hand-built nets beside eager PyTorch, which gets the faster of its plain and fused AdamW."""

from functools import partial
from itertools import pairwise

import numpy as np
import torch

from nncore import Tensor, losses, nn, no_grad, optim
from nncore.training import fit_arrays
from tests.benchmarks.nets.timing import Row, seconds

NETS = [((20, 64, 3), 32), ((784, 512, 256, 10), 256)]
"""Widths, and the size of a minibatch."""
FORMULAS = {
    "a + b": lambda a, b: a + b,
    "a.exp()": lambda a, b: a.exp(),
    "a.sum(0)": lambda a, b: a.sum(0),
    "a @ b": lambda a, b: a @ b,
}


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def examples(widths, rows):
    x = normal(rows, widths[0])
    return x, x[:, : widths[-1]].argmax(1)


def our_net(widths):
    return nn.FeedForward(widths, ["relu"] * (len(widths) - 2) + ["linear"], seed=0)


def their_net(widths):
    layers = [layer for sizes in pairwise(widths) for layer in (torch.nn.Linear(*sizes), torch.nn.ReLU())]
    return torch.nn.Sequential(*layers[:-1])


def name_of(widths):
    return " → ".join(map(str, widths))


def our_step(net, x, y):
    optimiser = optim.AdamW(net.parameters())
    x, y = Tensor(x, dtype=x.dtype.name), Tensor(y, dtype="int64")

    def step():
        losses.cross_entropy(net(x), y).backward()
        optimiser.step()

    return step


def their_step(net, fused):
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0, fused=fused)

    def step(x, y):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(net(x), y).backward()
        optimiser.step()

    return step


def step_row(work, ours, theirs, x, y):
    batch = torch.from_numpy(x), torch.from_numpy(y)
    steps = [their_step(theirs, fused) for fused in (False, True)]
    peer = min(seconds(lambda step=step: step(*batch)) for step in steps)
    return Row(f"A step of your own loop, {work}, batch {len(x)}", seconds(our_step(ours, x, y)), peer)


def loops():
    for widths, batch in NETS:
        yield step_row(name_of(widths), our_net(widths), their_net(widths), *examples(widths, batch))
    words = np.random.default_rng(0).integers(5000, size=(64, 5))
    ours = nn.Sequential(nn.Embedding(5000, 32, seed=0), our_net((160, 128, 17)))
    theirs = torch.nn.Sequential(torch.nn.Embedding(5000, 32), torch.nn.Flatten(), their_net((160, 128, 17)))
    yield step_row("a tagger of 5,000 words", ours, theirs, words, words[:, 2] % 17)


def fitting():
    for widths, batch in NETS:
        x, y = examples(widths, batch * (400 if batch < 100 else 20))

        def ours(widths=widths, batch=batch, x=x, y=y):
            fit_arrays(our_net(widths), losses.cross_entropy, x, y, epochs=1, batch_size=batch)

        def theirs(widths=widths, batch=batch, x=x, y=y):
            step, x, y = their_step(their_net(widths), fused=True), torch.from_numpy(x), torch.from_numpy(y)
            for rows in torch.randperm(len(x)).split(batch):
                step(x[rows], y[rows])

        yield Row(
            f"`fit_arrays`, {name_of(widths)}, an epoch of {len(x):,} rows", *map(seconds, (ours, theirs))
        )


def inference():
    for widths, _ in NETS:
        ours, theirs = our_net(widths), their_net(widths)
        for rows in (1, 4096):
            x = normal(rows, widths[0])
            with torch.inference_mode():
                peer = seconds(lambda net=theirs, x=x: net(torch.from_numpy(x)).numpy())
            with no_grad():
                own = seconds(lambda net=ours, x=x: net(x).numpy())
            yield Row(f"Inference from NumPy, {name_of(widths)}, batch {rows:,}", own, peer)
            if rows == 1:
                yield Row("The same through `nn.record`", seconds(partial(nn.record(ours, x), x)), peer)


def operations():
    def with_gradient(a, b):
        ((a * b - 1) ** 2).mean().backward()

    for size in (8, 1024):
        values = normal(2, size, size)
        for name, formula in {**FORMULAS, "((a * b - 1) ** 2).mean().backward()": with_gradient}.items():
            needed = formula is with_gradient
            pairs = [[make(part, requires_grad=needed) for part in values] for make in (Tensor, torch.tensor)]
            times = (seconds(lambda formula=formula, pair=pair: formula(*pair)) for pair in pairs)
            yield Row(f"`{name}`, {size:,} × {size:,}", *times)


def rows():
    for group in (loops, fitting, inference, operations):
        yield from group()
