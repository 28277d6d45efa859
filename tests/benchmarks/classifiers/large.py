"""Trains on large made-up inputs of awkward shapes, beside fastText or pandas and scikit-learn.

Run `python -m tests.benchmarks.classifiers.large DATA`. The texts are cut from DATA's ag_news_subset and
wikitext-2. Both sides are whole processes, and each is scored on examples that it has not seen.
"""

import argparse
import json
import os
import re
import string
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from pathlib import Path

import numpy as np

from nncore_jit.threads import thread_count
from tests.benchmarks.classifiers import texts
from tests.benchmarks.classifiers.report import heading, row

THAI = str.maketrans(string.ascii_lowercase, "".join(chr(0xE01 + i) for i in range(26)))
SCIKIT_LEARN = """
import sys, pandas
from sklearn import neural_network, pipeline, preprocessing
train, test = map(pandas.read_csv, sys.argv[1:])
model = pipeline.make_pipeline(preprocessing.StandardScaler(), neural_network.MLPClassifier((128, 128)))
print(model.fit(train.drop(columns="label"), train.label).score(test.drop(columns="label"), test.label))
"""


def news(data, part):
    """The words of each story, by its label."""
    stories = sorted(line.lower().split() for line in texts.lines_of(data / "ag_news_subset/train.txt")[part])
    return {
        label: [words[1:] for words in group] for label, group in groupby(stories, lambda words: words[0])
    }


def million(data, part, random):
    """Two runs of seven words, from two stories with the same label."""
    stories = list(news(data, part).items())
    for kind, *picks in random.integers(0, 1 << 30, (5_000 if part.start else 1_000_000, 3)).tolist():
        label, own = stories[kind % len(stories)]
        yield " ".join([label, *(word for pick in picks for word in own[pick % len(own)][pick % 13 :][:7])])


def long_documents(data, part, random):
    """A hundred stories, of which about a tenth more than chance have the document's label."""
    stories = news(data, part)
    for number in range(400 if part.start else 1_000):
        labels = list(stories)
        own = labels[number % len(labels)]
        kinds = np.where(random.random(100) < 0.1, own, random.choice(labels, 100))
        yield " ".join(
            [own, *(" ".join(stories[kind][random.integers(len(stories[kind]))]) for kind in kinds)]
        )


def no_spaces(data, part, random):
    """The stories in Thai letters, with spaces left only around punctuation and numbers."""
    for label, stories in news(data, part).items():
        for words in stories:
            yield f"{label} {re.sub('(?<=[a-z]) (?=[a-z])', '', ' '.join(words)).translate(THAI)}"


def many_labels(data, part, random):
    """Sentences of Wikipedia, each labelled with the section that it comes from."""
    sections = re.split(
        r"\n = .*", (data / "wikitext-2/wiki.train.txt").read_text("utf-8").replace("<unk>", "")
    )
    sentences = (
        [part for part in " ".join(text.split()).split(" . ") if len(part) > 30] for text in sections
    )
    for label, own in enumerate([own for own in sentences if len(own) >= 6][:2_500]):
        yield from (f"__label__{label} {text}" for text in (own[2:3] if part.start else own[:2] + own[3:]))


def wide_table(data, part, random):
    """Ten of the columns decide among five classes."""
    x = random.normal(size=(500 if part.start else 2_000, 3_000))
    classes = (x[:, :10] @ np.random.default_rng(0).normal(size=(10, 5))).argmax(1)
    yield ",".join([*(f"x{i}" for i in range(x.shape[1])), "label"])
    yield from (
        ",".join(map(str, [*cells, label])) for cells, label in zip(x.round(4).tolist(), classes, strict=True)
    )


CASES = {
    "million": (million, "-epoch 5 -lr 0.1 -wordNgrams 2 -dim 50"),
    "long-documents": (long_documents, f"{texts.SHARED_TUNING} -lr 1"),
    "no-spaces": (no_spaces, f"{texts.SHARED_TUNING} -epoch 10 {texts.TUNINGS['characters']}"),
    "many-labels": (many_labels, f"{texts.SHARED_TUNING} -lr 1 -loss hs"),
    "wide-table": (wide_table, None),
}
"""What makes each case's lines, and fastText's options for it."""


def measured(*command):
    """The command's seconds, peak megabytes and output."""
    started = time.perf_counter()
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss / 1e3, output


def files(name, data, folder):
    """The training and test files, which share no story, and a cleaned copy of each for fastText."""
    make, options = CASES[name]
    paths = [folder / f"{name}-{part}.{'txt' if options else 'csv'}" for part in ("train", "test")]
    for seed, (path, part) in enumerate(zip(paths, (slice(0, -4_000), slice(-4_000, None)), strict=True)):
        if not path.exists():
            lines = [f"{line}\n" for line in make(data, part, np.random.default_rng(seed))]
            if options:  # fastText does not shuffle.
                np.random.default_rng(seed).shuffle(lines)
            path.write_text("".join(lines), "utf-8")
            if options:
                texts.cleaned(path, path.with_suffix(".clean"))
    return paths


def ours(train, test, model, _):
    seconds, megabytes, _ = measured(*texts.NNCORE, "train", train, "-o", model, "--quiet")
    return (
        seconds,
        megabytes,
        json.loads(texts.output_of(*texts.NNCORE, "eval", model, test, "--json"))["precision_at_1"],
    )


def peer(train, test, model, options):
    if options is None:
        seconds, megabytes, output = measured(sys.executable, "-W", "ignore", "-c", SCIKIT_LEARN, train, test)
        return seconds, megabytes, float(output)
    train, test = (path.with_suffix(".clean") for path in (train, test))
    options = f"{options} -thread {thread_count()} -verbose 0".split()
    seconds, megabytes, _ = measured("fasttext", "supervised", "-input", train, "-output", model, *options)
    return seconds, megabytes, float(texts.output_of("fasttext", "test", f"{model}.bin", test).split()[3])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--files", type=Path, help="a folder that keeps the made-up files between runs")
    given = parser.parse_args()
    heading("Input", "File, MB", "Training, s", "Peak memory, MB", "Precision at 1")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as maker:
        for name in given.cases:
            # A child's peak memory counts from its parent's, which must therefore stay small.
            train, test = maker.submit(files, name, given.data, given.files or Path(folder)).result()
            pair = [run(train, test, Path(folder, "model"), CASES[name][1]) for run in (ours, peer)]
            forms = zip(("{:.1f} / {:.1f}", "{:.0f} / {:.0f}", "{:.1%} / {:.1%}"), *pair, strict=True)
            row(name, f"{train.stat().st_size / 1e6:.0f}", *(form.format(a, b) for form, a, b in forms))


if __name__ == "__main__":
    main()
