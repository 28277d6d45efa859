"""Count models against KenLM, vector files against gensim, and the tokenizers.

Run `python -m tests.benchmarks.count_models --help`. KenLM's programs must be on the PATH, and its module
importable.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import typer

app = typer.Typer(add_completion=False)

NNCORE = sys.executable, "-m", "nncore", "lm"


def renamed(source, target, copies=1):
    """`lmplz` refuses `<unk>`, so it becomes an ordinary word."""
    with target.open("wb") as file:
        for _ in range(copies):
            with source.open("rb") as lines:
                file.writelines(line.replace(b"<unk>", b"UNK_") for line in lines)
    return target


def process(command, source):
    """The seconds and the peak megabytes of one run."""
    with Path(source).open("rb") as stdin:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdin=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
    if code := os.waitstatus_to_exitcode(status):
        raise subprocess.CalledProcessError(code, command)
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def race(title, source, runs, **commands):
    results = {name: [] for name in commands}
    for name, command in [*commands.items()] * runs:
        results[name].append(process(command, source))
    print(
        f"{title}:", "; ".join("{} {:.2f} s, {:.0f} MB".format(name, *min(results[name])) for name in results)
    )


def megabytes(path):
    return path.stat().st_size / 1e6


def best(work, runs=3):
    return min(timeit.repeat(work, number=1, repeat=runs))


def estimating(train, folder, runs, memory, only=None):
    count, theirs = (*NNCORE, "count", "-", "-o"), folder / "theirs.arpa"
    programs = {
        "nncore": [*count, folder / "ours.nnc"],
        "nncore_arpa": [*count, folder / "ours.arpa"],
        "KenLM": ["lmplz", "-o", "5", "-S", memory, "-T", folder, "--discount_fallback", "--arpa", theirs],
    }
    race("estimate", train, runs, **{name: programs[name] for name in only or programs})


@app.command()
def commands(train: Path, test: Path, tokens: int = 20_000_000, runs: int = 3):
    """Whole processes, on a 5-gram model. Copies of the test text make up the `tokens` that are scored."""
    with tempfile.TemporaryDirectory() as name:
        folder, content = Path(name), test.read_text()
        arpa, theirs, ours = folder / "theirs.arpa", folder / "theirs.bin", folder / "ours.nnc"
        estimating(renamed(train, folder / "train"), folder, runs, "1G")
        process(["build_binary", arpa, theirs], os.devnull)
        print(
            "binary file: nncore {:.0f} MB; KenLM {:.0f} MB".format(*(megabytes(f) for f in (ours, theirs)))
        )
        short = renamed(test, folder / "short")
        long = renamed(test, folder / "long", -(-tokens // (len(content.split()) + content.count("\n"))))
        score, query = (*NNCORE, "score"), ("query", "-v", "sentence")
        race("load ARPA, score the test text", short, runs, nncore=[*score, arpa, "-"], KenLM=[*query, arpa])
        race(
            "load binary, score the test text",
            short,
            runs,
            nncore=[*score, ours, "-"],
            KenLM=[*query, theirs],
        )
        both, one = [*score, ours, "-"], [*score, ours, "-", "--threads", "1"]
        race(f"score {tokens:,} tokens", long, runs, nncore=both, one_thread=one, KenLM=[*query, theirs])


@app.command()
def large(train: Path, tokens: int = 20_000_000, memory: str = "2G", only: list[str] | None = None):
    """Estimate from many tokens: runs of 1 to 8 words of the text, spliced at random.

    `memory` is lmplz's. `only` is nncore, nncore_arpa or KenLM.
    """
    with tempfile.TemporaryDirectory() as name:
        folder, generator = Path(name), np.random.default_rng(0)
        words = np.array(renamed(train, folder / "train").read_text().replace("\n", " <s> ").split(), object)
        with (folder / "train").open("w") as file:
            for _ in range(tokens // 100_000):
                runs = generator.integers(1, 9, 100_000)
                jumps = generator.integers(0, len(words), len(runs)).repeat(runs)[: len(runs)]
                spliced = words.take(jumps + np.arange(len(runs)), mode="wrap")
                file.write(" ".join(spliced).replace("<s>", "\n") + "\n")
        estimating(folder / "train", folder, 1, memory, only)


@app.command()
def calls(train: Path, test: Path):
    """Single calls from Python, averaged over the test text."""
    import kenlm

    from nncore import CountModel
    from nncore.interop import kenlm as adapter

    with tempfile.TemporaryDirectory() as name:
        arpa = Path(name, "model.arpa")
        CountModel.estimate(renamed(train, Path(name, "train"))).save(arpa)
        lines = renamed(test, Path(name, "test")).read_text().splitlines()
        models = {module: module.Model(str(arpa)) for module in (adapter, kenlm)}
    sentences = [line.split() for line in lines]
    words = [word for sentence in sentences for word in sentence]

    def walk(method, module, model):
        step, before, after = getattr(model, method), module.State(), module.State()
        for sentence in sentences:
            model.BeginSentenceWrite(before)
            for word in sentence:
                step(before, word, after)
                before, after = after, before

    jobs = {
        "score, a line": (lambda _, model: [model.score(line) for line in lines], len(lines)),
        "score, one line again": (lambda _, model: [model.score(lines[1]) for _ in lines], len(lines)),
        "full_scores, a line": (lambda _, model: [[*model.full_scores(line)] for line in lines], len(lines)),
        "BaseScore": (partial(walk, "BaseScore"), len(words)),
        "BaseFullScore": (partial(walk, "BaseFullScore"), len(words)),
        "word in model": (lambda _, model: [word in model for word in words], len(words)),
    }
    for title, (job, count) in jobs.items():
        ours, theirs = (best(partial(job, *pair), 7) / count * 1e6 for pair in models.items())
        print(f"{title}: nncore {ours:.2f} µs; KenLM {theirs:.2f} µs")


@app.command()
def vectors(words: int = 10_000, width: int = 300):
    """Write, read and search word2vec files."""
    from gensim.models import KeyedVectors

    from nncore.text.vectors import Vectors, read_vectors, write_vectors

    matrix = np.random.default_rng(0).normal(0, 0.3, (words, width)).astype(np.float32)
    ours, theirs = Vectors([f"word{i}" for i in range(words)], matrix), KeyedVectors(width)
    theirs.add_vectors(ours.words, matrix)

    def compare(title, our_job, their_job, runs=3):
        print(f"{title}: nncore {best(our_job) * 1e3:.2f} ms; gensim {best(their_job, runs) * 1e3:.2f} ms")

    def write(path, binary):
        with path.open("wb") as file:
            write_vectors(ours, file, binary)

    with tempfile.TemporaryDirectory() as name:
        for form, binary, runs in (("text", False, 1), ("binary", True, 3)):
            path = Path(name, form)
            save = partial(theirs.save_word2vec_format, str(path), binary=binary)
            compare(f"write {form}", partial(write, path, binary), save, runs)
            load = partial(KeyedVectors.load_word2vec_format, str(path), binary=binary)
            compare(f"read {form}", partial(read_vectors, path), load, runs)
    compare("ten nearest", partial(ours.nearest, "word7"), partial(theirs.most_similar, "word7"))


@app.command()
def tokenizers(text: Path):
    """From a file to word numbers, in megabytes of text a second."""
    from nncore.text import subwords
    from nncore.text.corpus import read_corpus
    from nncore.text.settings import TextSettings

    content = text.read_text()
    pieces = subwords.train_model(map(str.split, content[:1_000_000].split("\n")), 2000, str(text))
    with tempfile.TemporaryDirectory() as name:
        packed, records = Path(name, "text.gz"), Path(name, "text.jsonl")
        packed.write_bytes(gzip.compress(content.encode(), 6))
        records.write_text("".join(json.dumps({"text": line}) + "\n" for line in content.split("\n")))
        jobs = {
            "whitespace": partial(read_corpus, text, TextSettings()),
            "lowercase": partial(read_corpus, text, TextSettings(lowercase=True)),
            "words": partial(read_corpus, text, TextSettings(tokenizer="words")),
            "chars": partial(read_corpus, text, TextSettings(tokenizer="chars")),
            "sentencepiece": partial(
                read_corpus, text, TextSettings(tokenizer="sentencepiece"), sentencepiece=pieces
            ),
            "gzip": partial(read_corpus, packed, TextSettings()),
            "JSON Lines": partial(read_corpus, records, TextSettings()),
        }
        for title, job in jobs.items():
            print(f"{title}: {megabytes(text) / best(job, 2):.0f} MB/s")


if __name__ == "__main__":
    app()
