"""Exact neural scoring with a real vocabulary. Run `python tests/benchmarks/exact_scoring.py --help`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import typer

from nncore import LanguageModel

app = typer.Typer(add_completion=False)

CHOICES = {
    "generate": {},
    "generate, temperature 0.7": {"temperature": 0.7},
    "generate, top_k 40": {"top_k": 40},
    "generate, top_p 0.9": {"top_p": 0.9},
    "generate, temperature 1.3": {"temperature": 1.3},
}


@app.command()
def speed(
    text: Path, query: Path, kenlm_model: Path, models: list[Path], tokens: int = 20_000_000, runs: int = 2
):
    """`lm score` against KenLM's `query`, as whole processes, on copies of the text. The best runs count."""
    lines = text.read_text("utf-8").splitlines()
    size = sum(len(line.split()) + 1 for line in lines)
    copies = -(-tokens // size)
    commands = {"query": [query, "-v", "sentence", kenlm_model]}
    commands |= {model.name: [sys.executable, "-m", "nncore", "lm", "score", model, "-"] for model in models}
    best = dict.fromkeys(commands, np.inf)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text").write_text("\n".join([*lines, ""]) * copies, "utf-8")
        for name, command in [*commands.items()] * runs:
            with Path(folder, "text").open() as source, Path(folder, "scores").open("w") as scores:
                start = time.perf_counter()
                subprocess.run(command, stdin=source, stdout=scores, stderr=subprocess.DEVNULL, check=True)
                best[name] = min(best[name], time.perf_counter() - start)
    for name, seconds in best.items():
        rate, ratio = size * copies / seconds / 1e6, best["query"] / seconds
        print(f"{name}: {seconds:.2f} s, {rate:.2f} M tokens a second, {ratio:.2f} times query's rate")


@app.command()
def calls(model: Path, text: Path, count: int = 300):
    """Mean microseconds of small calls, on lines that the model has not met. Generation's are by token."""
    lm, lines = LanguageModel.load(model), text.read_text("utf-8").splitlines()
    lm.log_probs(lines[-count:])

    def report(name, job, inputs, size=lambda result: 1):
        job(inputs[0])
        start = time.perf_counter()
        total = sum(size(job(each)) for each in inputs[1:])
        print(f"{name}: {(time.perf_counter() - start) / total * 1e6:,.0f}")

    report("next_words", lm.next_words, [" ".join(line.split()[:7]) for line in lines[:count]])
    report("log_prob", lm.log_prob, lines[count : 2 * count])
    for name, choice in CHOICES.items():
        seeds = range(count // 10)
        report(name, lambda seed, c=choice: lm.generate(seed=seed, **c), seeds, lambda s: len(s.split()) + 1)


if __name__ == "__main__":
    app()
