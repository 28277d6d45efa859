"""How well and how fast a language model ranks text. Run `python tests/benchmarks/scoring.py --help`."""

import random
import re
import string
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import typer

from nncore import CountModel, LanguageModel
from nncore.io.lines import read_lines
from nncore.lm.difference import size_allowance
from nncore.lm.selection import select

app = typer.Typer(add_completion=False)


def per_token(scores):
    return np.array([score.log_prob / score.tokens for score in scores])


def random_letters(words, generator):
    return ["".join(generator.choices(string.ascii_lowercase, k=len(word))) for word in words]


@app.command()
def ranking(model: Path, text: Path):
    """Real sentences against spoilt ones, where a tie is a loss; unnormalised scores against exact ones."""
    lm, generator = LanguageModel.load(model), random.Random(0)
    lines = [line for line in read_lines(text) if line.strip()]
    real = per_token(lm.scores(lines))

    def shuffled(words):
        return generator.sample(words, len(words))

    def letters(words):
        return random_letters(words, generator)

    for spoil in (shuffled, letters):
        spoilt = per_token(lm.scores(" ".join(spoil(line.split())) for line in lines))
        print(f"real beats {spoil.__name__}: {np.mean(real > spoilt + 1e-5):.2%} of {len(lines):,}")
    if lm.settings.self_normalisation:
        rough = per_token(lm.unnormalised_scores(lines))
        correlation = np.corrcoef(real.argsort().argsort(), rough.argsort().argsort())[0, 1]
        print(f"unnormalised: rank correlation {correlation:.4f}")
        print(f"unnormalised: mean error {np.abs(rough - real).mean():.3f} a token")


@app.command()
def speed(model: Path, text: Path, query: Path, kenlm_model: Path, tokens: int = 50_000_000, runs: int = 3):
    """`lm score --unnormalised` against KenLM's `query`, as whole processes, on copies of the text.

    KenLM's model must know `<unk>` as the word UNKW. Each program's best run counts.
    """
    content = text.read_text()
    size = len(content.split()) + content.count("\n")
    copies = -(-tokens // size)
    commands = {
        "nncore": [sys.executable, "-m", "nncore", "lm", "score", model, "-", "--unnormalised"],
        "query": [query, "-v", "sentence", kenlm_model],
    }
    best = dict.fromkeys(commands, np.inf)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nncore").write_text(content * copies)
        Path(folder, "query").write_text(content.replace("<unk>", "UNKW") * copies)
        for name, command in [*commands.items()] * runs:
            with Path(folder, name).open() as source, Path(folder, "scores").open("w") as scores:
                start = time.perf_counter()
                subprocess.run(command, stdin=source, stdout=scores, stderr=subprocess.DEVNULL, check=True)
                best[name] = min(best[name], time.perf_counter() - start)
    for name, seconds in best.items():
        print(f"{name}: {seconds:.2f} s, {size * copies / seconds / 1e6:.1f} M tokens a second")
    print(f"ratio: {best['query'] / best['nncore']:.2f}")


@app.command()
def selection(
    files: list[Path],
    sizes: str = "100,1000,4000",
    tokenizer: str = "words",
    order: int = 3,
    neural: bool = False,
    plain: bool = False,
):
    """Hide 300 lines of each file among 5,700 of the others, and find them with `select`'s defaults.

    The in-domain model is of as many other lines as each size, and the general one of 6,000 like the pool's.
    The gibberish, which is counted apart, is the hidden lines with random letters in place of each word.
    """
    generator = random.Random(0)
    texts = [
        [re.sub(r"__label__\S+", "", line) for line in read_lines(file) if line.strip()] for file in files
    ]
    texts = [generator.sample(lines, len(lines)) for lines in texts]
    train = (
        partial(LanguageModel.train, preset="fast")
        if neural
        else partial(CountModel.estimate, order=order, holdout=0)
    )
    train, found = partial(train, tokenizer=tokenizer, lowercase=True), defaultdict(list)
    from_each = max(5000, 11_400 // (len(texts) - 1))
    for own in texts:
        others = [line for lines in texts if lines is not own for line in lines[:from_each]]
        others = generator.sample(others, 11_400)
        pool, general = own[:300] + others[:5700], train(own[300:600] + others[5700:])
        junk = [" ".join(random_letters(line.split(), random.Random(line))) for line in own[:300]]
        for size in map(int, sizes.split(",")):
            in_domain = train(own[600 : 600 + size])
            records = select(in_domain, general, pool + junk, max_difference=np.inf, plain=plain)
            differences, of_junk = np.split(np.array([record.difference for record in records]), [len(pool)])
            bound = 0 if plain else size_allowance(in_domain, general)
            kept, lowest = differences <= bound, differences.argsort()[:300]
            precision = kept[:300].sum() / max(1, kept.sum())
            found[size].append(
                (precision, kept[:300].mean(), np.mean(lowest < 300), np.mean(of_junk <= bound))
            )
    for size, rows in found.items():
        precision, recall, ranked, junk = np.mean(rows, 0)
        print(
            f"{size:,} lines: precision {precision:.0%}, recall {recall:.0%}; with --keep 300, {ranked:.0%}; "
            f"gibberish kept {junk:.1%}"
        )


if __name__ == "__main__":
    app()
