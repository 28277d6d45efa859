"""Measures calibration on small and on augmented training sets, drawn from the sets' training files.

Run `python -m tests.benchmarks.classifiers.calibration DATA`.
"""

import argparse
import logging
import random
import statistics
from pathlib import Path

from nncore import TextClassifier
from tests.benchmarks.classifiers import texts
from tests.benchmarks.classifiers.report import heading, row

SETS = ("sst2", "trec6", "ag_news_subset", "goemotions", "europarl_langid")
CASES = {"30": (30, 1), "80": (80, 1), "180": (180, 1), "800": (800, 1), "300, five copies each": (300, 5)}
SEEDS, SCORED = range(3), 1_500


def copies(line, count, generator):
    """The line, and others that each lack a tenth of its words."""
    labels, words = texts.LABEL.findall(line), texts.LABEL.sub("", line).split()
    yield line
    for _ in range(count - 1):
        gone = generator.sample(range(len(words)), max(1, len(words) // 10))
        yield " ".join([*labels, *(word for place, word in enumerate(words) if place not in gone)])


def error(lines, examples, count, seed):
    generator = random.Random(seed)
    drawn = generator.sample(lines, SCORED + examples)
    classifier = TextClassifier.train(
        [copy for line in drawn[SCORED:] for copy in copies(line, count, generator)]
    )
    return classifier.evaluate(drawn[:SCORED]).calibration_error


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    data = parser.parse_args().data
    sets = [texts.lines_of(data / name / "train.txt") for name in SETS]
    logging.disable(logging.WARNING)
    heading("Training examples", *CASES)
    means = (
        statistics.mean(error(lines, *case, seed) for lines in sets for seed in SEEDS)
        for case in CASES.values()
    )
    row("Calibration error", *(f"{mean:.3f}" for mean in means))


if __name__ == "__main__":
    main()
