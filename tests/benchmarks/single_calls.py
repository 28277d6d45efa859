"""A neural language model's small calls, beside the same weights in PyTorch.

Run `python tests/benchmarks/single_calls.py MODEL TEXT`. It prints the median microseconds of each job.
"""

import statistics
import time
from itertools import count
from pathlib import Path

import torch
import typer
from torch.nn import functional

from nncore import IncrementalScorer, LanguageModel
from nncore.interop import kenlm
from nncore.io.lines import read_lines
from nncore.lm.neural.network import slot_weights
from nncore.text.vocabulary import END, START, UNKNOWN

ROUNDS, LINES, SENTENCES = 7, 20, 256
"""Each round has new lines, so that no cache has seen them."""


class InPyTorch:
    """Any preset's net. It leaves out the spelling of unseen words."""

    def __init__(self, lm, compiled):
        self.settings, self.words = lm.settings, lm.vocabulary.words
        self.numbers = {word: number for number, word in enumerate(self.words)}
        self.weights = {name: torch.tensor(values) for name, values in lm.net.weights().items()}
        self.mixing, self.start = torch.tensor(slot_weights(lm.settings)), [START] * lm.settings.window
        if compiled:
            self.logits = torch.compile(self.logits)

    def dense(self, name, x):
        return torch.addmm(self.weights[f"{name}.bias"], x, self.weights[f"{name}.weight"])

    def logits(self, windows):
        settings, weights, table = self.settings, self.weights, self.weights["input.embedding.table"]
        slots = functional.embedding(windows, table)
        slots = self.mixing @ slots if settings.decays else slots
        hidden = getattr(torch, settings.activation)(self.dense("input.dense", slots.flatten(1)))
        for name in (f"layers.{i}" for i in range(settings.skip_layers)):
            norm = weights[f"{name}.norm.weight"], weights[f"{name}.norm.bias"]
            normal = functional.layer_norm(hidden, hidden.shape[1:], *norm)
            gate = self.dense(f"{name}.gate", normal).sigmoid()
            hidden = hidden.addcmul(self.dense(f"{name}.value", normal), gate)
        if settings.tied:
            hidden = self.dense(f"layers.{settings.skip_layers}", hidden)
        if settings.direct:
            hidden = hidden.addcmul(slots[:, -1], weights["direct"])
        return functional.linear(hidden, weights.get("output_weight", table), weights["output_bias"])

    def padded(self, text):
        return self.start + [self.numbers.get(word, UNKNOWN) for word in text.split()]

    def next_words(self, text):
        window = torch.tensor([self.padded(text)[-len(self.start) :]])
        probabilities, found = self.logits(window)[0].softmax(0).topk(5)
        return list(zip([self.words[i] for i in found.tolist()], probabilities.tolist(), strict=True))

    def log_prob(self, text):
        tokens, width = torch.tensor([*self.padded(text), END]), len(self.start)
        logits = self.logits(tokens[:-1].unfold(0, width, 1))
        return -functional.cross_entropy(logits, tokens[width:], reduction="sum").item()

    def steps(self, text):
        state = self.start
        for token in [*self.padded(text)[len(state) :], END]:
            self.logits(torch.tensor([state]))[0].log_softmax(0)[token].item()
            state = [*state[1:], token]

    def sentences(self, count):
        """Sentences drawn side by side. A running sum is several times faster than `multinomial`."""
        sentences, windows = [[] for _ in range(count)], torch.tensor([self.start] * count)
        unfinished = sentences
        while unfinished and len(unfinished[0]) < 100:
            logits = self.logits(windows)
            logits[:, UNKNOWN] = -torch.inf
            running = logits.softmax(1).cumsum(1)
            tokens = torch.searchsorted(running, torch.rand(len(running), 1) * running[:, -1:])
            going = [
                pair for pair in zip(unfinished, tokens.flatten().tolist(), strict=True) if pair[1] != END
            ]
            for sentence, token in going:
                sentence.append(self.words[token])
            unfinished, windows = [sentence for sentence, _ in going], torch.cat([windows[:, 1:], tokens], 1)
            if len(going) < len(windows):
                windows = windows[tokens.flatten() != END]
        return [" ".join(sentence) for sentence in sentences]


def tokens_in(lines):
    return sum(len(line.split()) + 1 for line in lines)


def each_line(call, units=len):
    def job(lines):
        for line in lines:
            call(line)
        return units(lines)

    return job


def each_prefix(call):
    def job(lines):
        return each_line(call)([" ".join(line.split()[:cut]) for line in lines for cut in range(10)])

    return job


def jobs(path, compiled):
    """For each job, nncore's form and PyTorch's. Both take lines, and return how many units they did."""
    lm, adapter, seeds = LanguageModel.load(path), kenlm.Model(path), count()
    peer, scorer = InPyTorch(lm, compiled), IncrementalScorer(lm)
    sample = " ".join(lm.vocabulary.words[2:12])
    assert abs(peer.log_prob(sample) - lm.log_prob(sample)) < 1e-2

    def steps(text):
        state = scorer.start()
        for token in [*text.split(), "</s>"]:
            state = scorer.step(state, token).state

    def base_scores(text):
        adapter.BeginSentenceWrite(state := kenlm.State())
        for word in [*text.split(), "</s>"]:
            adapter.BaseScore(state, word, state)

    return {
        "next_words, a call": (each_prefix(lm.next_words), each_prefix(peer.next_words)),
        "log_prob, a sentence": (each_line(lm.log_prob), each_line(peer.log_prob)),
        "kenlm score, a sentence": (each_line(adapter.score), each_line(peer.log_prob)),
        "incremental step, a token": (each_line(steps, tokens_in), each_line(peer.steps, tokens_in)),
        "kenlm BaseScore, a token": (each_line(base_scores, tokens_in), each_line(peer.steps, tokens_in)),
        "generate, a token": (
            lambda lines: tokens_in([lm.generate(seed=next(seeds)) for _ in range(4)]),
            lambda lines: tokens_in([peer.sentences(1)[0] for _ in range(4)]),
        ),
        f"{SENTENCES} sentences, a token": (
            lambda lines: tokens_in(lm.sentences(count=SENTENCES, seed=next(seeds))),
            lambda lines: tokens_in(peer.sentences(SENTENCES)),
        ),
    }


@torch.inference_mode()
def main(model: Path, text: Path, compiled: bool = False, only: str = ""):
    lines = [line for line in read_lines(text) if line.strip()]
    for name, forms in jobs(model, compiled).items():
        if only not in name:
            continue
        times = [], []
        for start in range(0, ROUNDS * LINES, LINES):
            for form, found in zip(forms, times, strict=True):
                time.sleep(0.02)  # The other's threads stop spinning.
                began = time.perf_counter()
                units = form(lines[start : start + LINES])
                found.append((time.perf_counter() - began) / units * 1e6)
        ours, theirs = map(statistics.median, times)
        print(f"{name:28} nncore {ours:7.1f}  PyTorch {theirs:7.1f}  ratio {theirs / ours:.2f}")


if __name__ == "__main__":
    typer.run(main)
