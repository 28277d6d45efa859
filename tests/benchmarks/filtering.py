"""What `lm filter` keeps with no options, and how fast. Run `python -m tests.benchmarks.filtering --help`."""

import random
import re
import string
import time
from collections import deque
from functools import partial
from itertools import islice
from pathlib import Path

import typer

from nncore import CountModel, LanguageModel
from nncore.io.blocks import Reading, read_records
from nncore.lm.filtering.choosing import filter_rule
from nncore.lm.filtering.rules import FilterSettings

app = typer.Typer(add_completion=False)

TRAINERS = {
    "default": LanguageModel.train,
    "fast": partial(LanguageModel.train, preset="fast"),
    "count": CountModel.estimate,
    "min-count-2": partial(CountModel.estimate, min_count=2),
}


def lines_of(path):
    return (line for block in read_records(path, Reading(format="lines")) for line in block.sentences)


def unlabelled(lines):
    return (text for line in lines if (text := re.sub(r"__label__\S+", "", line).strip()))


def junk_like(records, foreign_lines, seed=0):
    """Each kind of junk, with one record of about the same length for each real one."""
    draw = random.Random(seed)

    def shuffled(words):
        for _ in range(20):
            if (mixed := draw.sample(words, len(words))) != words:
                return mixed
        return []  # It has no other order.

    def repeated(part, words):
        return part * max(2, len(words) // len(part))

    def phrase(words):
        start = draw.randrange(max(1, len(words) - 2))
        return repeated(words[start : start + draw.randint(2, 6)], words)

    def sentence(words):
        return repeated(draw.choice(re.split(r"(?<=[.!?]) ", " ".join(words))).split(), words)

    def numbers(words):
        limit, comma = 10 ** draw.randint(1, 5), draw.choice(["", ","])
        return [f"{draw.randrange(limit)}{comma}" for _ in words]

    def foreign(words):
        found = []
        while len(found) < len(words):
            found += draw.choice(foreign_lines).split()
        return found[: len(words)]

    spoilers = {
        "shuffled": shuffled,
        "word": lambda words: repeated([draw.choice(words)], words),
        "phrase": phrase,
        "sentence": sentence,
        "letters": lambda words: ["".join(draw.choices(string.ascii_lowercase, k=len(w))) for w in words],
        "numbers": numbers,
        "foreign": foreign,
    }
    junk = {name: [" ".join(spoil(text.split())) for text in records] for name, spoil in spoilers.items()}
    junk["shuffled"] = list(filter(None, junk["shuffled"]))
    return junk | {"empty": ["", " ", "\t", "<unk>", "<unk> <unk> <unk>"]}


@app.command()
def quality(
    train: Path,
    test: Path,
    languages: Path,
    models: str = "default,count,min-count-2",
    records: int = 5000,
    tested: int = 1000,
):
    """Train on the first `records` lines, and print the percentage kept of other lines and of junk.

    If `test` is `train`, the lines after those are tested. `languages` has lines such as `__label__de Ja .`.
    """
    clean = list(islice(unlabelled(lines_of(train)), records))
    others = list(islice(unlabelled(lines_of(test)), records * (test == train), None))[:tested]
    foreign = list(unlabelled(line for line in lines_of(languages) if not line.startswith("__label__en")))
    texts = {"clean": others, **junk_like(others, foreign)}
    print("| Model |", " | ".join(texts), "|")
    for name in models.split(","):
        lm = TRAINERS[name](clean).without_warm_up()
        kept = [list(lm.verdicts(lines)).count("kept") / len(lines) for lines in texts.values()]
        print(f"| {name} |", " | ".join(f"{100 * share:.1f}" for share in kept), "|", flush=True)


@app.command()
def speed(model: Path, text: Path, runs: int = 5):
    """Millions of tokens a second, with and without the filter's decision. The best run counts."""
    lm, how = LanguageModel.load(model).without_warm_up(), Reading()
    rule, blocks = filter_rule(lm, FilterSettings(), None, how), list(lm.scored_blocks(text, how))
    tokens = sum(int(scored.tokens.sum()) for scored in blocks)
    jobs = {
        "scoring": lambda: lm.scored_blocks(text, how),
        "scoring and deciding": lambda: map(rule, lm.scored_blocks(text, how)),
        "deciding alone": lambda: map(rule, blocks),
    }
    for name, job in jobs.items():
        seconds = []
        for _ in range(runs):
            start = time.perf_counter()
            deque(job(), 0)
            seconds.append(time.perf_counter() - start)
        print(f"{name}: {tokens / min(seconds) / 1e6:.1f}")


if __name__ == "__main__":
    app()
