"""PyTorch with the fused optimiser: eager, or compiled. On a GPU the compiled step is also a CUDA graph."""

from functools import partial

import torch
from torch import nn
from torch.nn import functional

from tests.benchmarks.contenders import in_bursts
from tests.benchmarks.contenders.tuning import fastest_scoring, fastest_training
from tests.benchmarks.workloads import BETAS, DROPOUT, LEARNING_RATE, WEIGHT_DECAY


def lecture_net(work):
    return nn.Sequential(
        nn.Embedding(work.vocabulary, work.embedding),
        nn.Flatten(),
        nn.Dropout(DROPOUT),
        nn.Linear(work.context * work.embedding, work.hidden),
        nn.Tanh(),
        nn.Dropout(DROPOUT),
        nn.Linear(work.hidden, work.vocabulary),
    )


def plain_adamw(groups):
    """An AdamW step in elementwise ops, for the compiler to fuse."""
    tensors = [
        (weight, torch.zeros_like(weight), torch.zeros_like(weight), group["weight_decay"])
        for group in groups
        for weight in group["params"]
    ]
    count = torch.zeros((), device=tensors[0][0].device)

    @torch.no_grad()
    def update():
        count.add_(1)
        for weight, mean, variance, decay in tensors:
            mean.lerp_(weight.grad, 1 - BETAS[0])
            variance.lerp_(weight.grad**2, 1 - BETAS[1])
            spread = (variance / (1 - BETAS[1] ** count)).sqrt() + 1e-8
            weight.sub_(LEARNING_RATE * (mean / (1 - BETAS[0] ** count) / spread + decay * weight))

    return update


def as_graph(step):
    """Capture a whole step, optimiser included, and return its replay."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return lambda keep=step: graph.replay()


class PyTorch:
    def __init__(self, compiled):
        self.compiled = compiled
        torch.compiler.reset()
        torch.manual_seed(0)

    def compile(self, function):
        return torch.compile(function, dynamic=False) if self.compiled else function

    def training(self, net, examples, batch, device, precision="float32"):
        net, (x, y) = net.to(device), (torch.tensor(array, device=device) for array in examples)
        graphed = self.compiled and device == "cuda"
        groups = [
            {"params": [p for p in net.parameters() if p.ndim > 1], "weight_decay": WEIGHT_DECAY},
            {"params": [p for p in net.parameters() if p.ndim == 1], "weight_decay": 0.0},
        ]
        optimiser = torch.optim.AdamW(groups, LEARNING_RATE, BETAS, fused=True, capturable=graphed)

        @self.compile
        def loss(rows):
            with torch.autocast(device, torch.bfloat16, enabled=precision == "reduced", cache_enabled=False):
                return functional.cross_entropy(net(x[rows]), y[rows])

        def step(update):
            optimiser.zero_grad()
            # Handing the backward pass to the GPU's own thread only adds a wait to an eager step.
            with torch.autograd.set_multithreading_enabled(self.compiled):
                loss(torch.randint(len(y), (batch,), device=device)).backward()
            update()

        # On a GPU, Inductor's code for AdamW can beat the fused optimiser's.
        updates = [optimiser.step, self.compile(plain_adamw(groups))] if graphed else [optimiser.step]
        steps = [partial(step, update) for update in updates]
        forms = dict.fromkeys(map(as_graph, steps) if graphed else steps, 1)
        return fastest_training(forms, getattr(torch, device).synchronize)

    def lecture_training(self, work, device):
        return self.training(lecture_net(work), work.examples(), work.batch, device, work.precision)

    def small_net_training(self, work, device):
        net = nn.Sequential(
            nn.Linear(work.inputs, work.hidden), nn.ReLU(), nn.Linear(work.hidden, work.classes)
        )
        return self.training(net, work.examples(), work.batch, device)

    def scoring(self, work, device):
        net = lecture_net(work).to(device).eval()
        loss = self.compile(lambda x, y: functional.cross_entropy(net(x), y, reduction="sum"))

        @torch.inference_mode()
        def score(contexts, targets):
            batches = zip(
                torch.from_numpy(contexts).to(device), torch.from_numpy(targets).to(device), strict=True
            )
            return torch.stack([loss(x, y) for x, y in batches]).sum().item()

        return fastest_scoring(score, work, device)

    def next_words(self, work, device):
        net, words, text = lecture_net(work).to(device).eval(), work.words(), work.lines()[0]
        numbers = {word: number for number, word in enumerate(words)}
        best = self.compile(lambda x: net(x)[0].softmax(0).topk(5))

        @torch.inference_mode()
        def call():
            context = [[numbers[word] for word in text.split()[-work.context :]]]
            probabilities, found = best(torch.tensor(context, device=device))
            return list(zip([words[i] for i in found.tolist()], probabilities.tolist(), strict=True))

        return in_bursts(call)
