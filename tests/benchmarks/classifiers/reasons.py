"""Measures how well `explain` finds the words that count, and `audit` the labels that were changed.

Run `python -m tests.benchmarks.classifiers.reasons DATA`.
"""

import argparse
import random
import statistics
import time
from pathlib import Path

import nncore
from tests.benchmarks.classifiers.report import heading, row
from tests.benchmarks.classifiers.texts import LABEL, lines_of

DELETED, TEXTS, CHANGED_SHARE = 3, 500, 0.05


def without(text, reasons):
    letters = list(text)
    for start, stop in (span for reason in reasons for span in reason.spans):
        letters[start:stop] = " " * (stop - start)
    return "".join(letters)


def deletions(folder):
    """The label's mean probability: at first, without the first words, and without random ones. Then time."""
    classifier, generator = nncore.TextClassifier.train(folder / "train.txt"), random.Random(0)
    texts = generator.sample([LABEL.sub("", line) for line in lines_of(folder / "test.txt")], TEXTS)
    classifier.warm_up()
    started = time.perf_counter()
    explanations = classifier.explain(texts)
    milliseconds = 1e3 * (time.perf_counter() - started) / len(texts)
    columns, means = [classifier.labels.index(found.label) for found in explanations], []
    for choose in (
        lambda _: [],
        lambda all: all[:DELETED],
        lambda all: generator.sample(all, min(DELETED, len(all))),
    ):
        shorter = [without(found.text, choose(found.reasons)) for found in explanations]
        means.append(classifier.probabilities(shorter)[range(len(texts)), columns].mean())
    return *means, milliseconds


def audited(folder, seed):
    """The share of changed rows among as many top suspects, and the seconds."""
    generator = random.Random(seed)
    pairs = [line.split(" ", 1)[::-1] for line in lines_of(folder / "train.txt")]
    labels = sorted({label for _, label in pairs})
    changed = set(generator.sample(range(len(pairs)), round(CHANGED_SHARE * len(pairs))))
    for number in sorted(changed):
        pairs[number][1] = generator.choice([label for label in labels if label != pairs[number][1]])
    started = time.perf_counter()
    suspects = nncore.TextClassifier.audit(pairs).suspects[: len(changed)]
    return sum(suspect.example in changed for suspect in suspects) / len(
        changed
    ), time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--explain", nargs="*", default=("sst2", "ag_news_subset", "banking77", "cooking"))
    parser.add_argument("--audit", nargs="*", default=("banking77", "clinc150"))
    parser.add_argument("--draws", type=int, default=3, help="how often to change labels at random")
    given = parser.parse_args()

    heading("Set", "Probability", f"Without the first {DELETED}", f"Without {DELETED} at random", "ms a text")
    for name in given.explain:
        row(name, *(f"{value:.2f}" for value in deletions(given.data / name)))
    heading("Set", "Changed rows among the top suspects, %", "Seconds")
    for name in given.audit:
        shares, seconds = zip(*(audited(given.data / name, seed) for seed in range(given.draws)), strict=True)
        row(name, ", ".join(f"{100 * share:.1f}" for share in shares), f"{statistics.median(seconds):.1f}")


if __name__ == "__main__":
    main()
