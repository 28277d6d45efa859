"""The `default` language model's training step, beside the same recipe in PyTorch.

Neither has word pairs or classes. On this synthetic text, ReLU comes to pass fewer numbers than on real text.
In float32 the CPU backend leaves the zeros out, so its step is then somewhat quicker than on a real corpus.
"""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import nncore
from nncore.lm.neural.network import slot_weights
from nncore.lm.neural.presets import from_preset
from nncore.lm.tuning import FREQUENCY_POWER
from nncore.training.sampling import inclusion_probabilities
from tests.benchmarks.contenders import OURS, in_bursts
from tests.benchmarks.contenders.ours import BACKENDS, ENDLESS, paused_between_reports
from tests.benchmarks.workloads import Lecture

RECIPE = from_preset("default", {})
TEXT = Lecture(context=RECIPE.window, tokens=900_000)


class Net(nn.Module):
    def __init__(self, words):
        super().__init__()
        width, hidden, mixing = RECIPE.embedding_size, RECIPE.hidden_size, slot_weights(RECIPE)
        self.register_buffer("mixing", torch.tensor(mixing[RECIPE.context :]))
        self.table, self.bias = (
            nn.Parameter(0.03 * torch.randn(words, width)),
            nn.Parameter(torch.zeros(words)),
        )
        self.first, self.norm = nn.Linear(len(mixing) * width, hidden), nn.LayerNorm(hidden)
        self.value_and_gate, self.last = nn.Linear(hidden, 2 * hidden), nn.Linear(hidden, width)
        self.direct = nn.Parameter(torch.full((width,), 0.5))

    def forward(self, windows, targets, samples, log_inclusion):
        # One look-up for everything, so that the table's gradient is made once.
        rows = functional.embedding(torch.cat([windows.flatten(), targets, samples]), self.table)
        vectors, target_rows, sample_rows = rows.split([windows.numel(), len(targets), len(samples)])
        vectors = vectors.view(*windows.shape, -1)
        sums = self.mixing @ vectors
        hidden = self.first(torch.cat([vectors[:, -RECIPE.context :], sums], 1).flatten(1)).relu()
        hidden = self.last(hidden + functional.glu(self.value_and_gate(self.norm(hidden))))
        hidden = hidden + sums[:, -1] * self.direct

        own = (hidden * target_rows).sum(1) + self.bias[targets]
        others = functional.linear(hidden, sample_rows, self.bias[samples] - log_inclusion[samples])
        others = others.masked_fill(targets[:, None] == samples, -torch.inf)
        log_z = torch.logaddexp(own, others.float().logsumexp(1))
        penalties = RECIPE.self_normalisation * log_z**2 + RECIPE.activation_penalty * hidden.square().sum(1)
        return (log_z - own + penalties).mean()


def in_pytorch(compiled, device, precision):
    windows, targets = (torch.tensor(array, device=device) for array in TEXT.examples())
    counts = np.bincount(TEXT.text().ravel())
    inclusion = torch.tensor(inclusion_probabilities(counts**FREQUENCY_POWER, RECIPE.samples), device=device)
    cumulative, log_inclusion = inclusion.cumsum(0), inclusion.log().float()
    points, net = torch.arange(RECIPE.samples, device=device), Net(TEXT.vocabulary).to(device)
    optimiser = torch.optim.AdamW(
        net.parameters(), RECIPE.learning_rate, weight_decay=RECIPE.weight_decay, fused=True
    )
    loss = torch.compile(net, dynamic=False) if compiled else net

    def step():
        rows = torch.randint(len(targets), (RECIPE.batch_size,), device=device)
        samples = torch.searchsorted(cumulative[:-1], points + torch.rand((), device=device))
        optimiser.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=precision == "reduced"):
            result = loss(windows[rows], targets[rows], samples, log_inclusion)
        result.backward()
        optimiser.step()

    return in_bursts(step, getattr(torch, device).synchronize)


def test_default_recipe(measure, name, device):
    backend = nncore.get_backend(BACKENDS[device])
    if name == OURS:
        options = {"backend": backend, "holdout": 0, "word_pairs": 0, "class_steps": 0, **ENDLESS}
        job = paused_between_reports(
            lambda progress: nncore.LanguageModel.train(TEXT.lines(), progress=progress, **options)
        )
    elif name.startswith("torch"):
        job = in_pytorch(name == "torch-compiled", device, backend.resolve_precision("auto"))
    else:
        pytest.skip("this recipe is compared with PyTorch only")
    measure("`default` step", "ms", job)
