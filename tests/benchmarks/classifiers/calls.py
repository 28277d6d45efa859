"""Times loading and predicting from Python, beside fastText's module.

Run `python -m tests.benchmarks.classifiers.calls DATA`. It needs the `fasttext` package as well as the
program. fastText's module gets cleaned text, and the cleaning is not timed.
"""

import argparse
import tempfile
from pathlib import Path

import fasttext

from nncore.interop import fasttext as adapter
from tests.benchmarks.classifiers import texts
from tests.benchmarks.classifiers.report import best, heading, row

TUNINGS = {"sst2": "words", "banking77": "characters", "cooking": "characters"}
"""Some sets, each with the tuning that suits fastText on it."""
CALLS = 2_000


def figures(module, path, test):
    """Milliseconds to load, and microseconds a text: one by one, in a list, and in a labelled file."""
    model = module.load_model(str(path))
    lines = [texts.LABEL.sub("", line) for line in texts.lines_of(test)]
    some = lines[:CALLS]
    return (
        1e3 * best(lambda: module.load_model(str(path))),
        1e6 * best(lambda: [model.predict(line) for line in some]) / len(some),
        1e6 * best(lambda: model.predict(lines)) / len(lines),
        1e6 * best(lambda: model.test(str(test))) / len(lines),
    )


def train(folder, scratch):
    """Both models' paths. One epoch is enough, since the number does not change a model's size or speed."""
    ours, theirs = scratch / f"{folder.name}.nnc", scratch / f"{folder.name}.bin"
    if not (ours.exists() and theirs.exists()):
        texts.timed(*texts.NNCORE, "train", folder / "train.txt", "-o", ours, "--epochs", 1, "--quiet")
        options = f"{texts.SHARED_TUNING} {texts.TUNINGS[TUNINGS[folder.name]]} -epoch 1 -verbose 0".split()
        source = texts.cleaned(folder / "train.txt", scratch / "train.txt")
        texts.timed("fasttext", "supervised", "-input", source, "-output", theirs.with_suffix(""), *options)
    return ours, theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--models", type=Path, help="a folder that keeps the models between runs")
    given = parser.parse_args()
    heading("Set", "Loading, ms", "One text, µs", "In a list, µs a text", "`test`, µs a line")
    with tempfile.TemporaryDirectory() as folder:
        for name in TUNINGS:
            ours, theirs = train(given.data / name, given.models or Path(folder))
            test = given.data / name / "test.txt"
            pair = (
                figures(adapter, ours, test),
                figures(fasttext, theirs, texts.cleaned(test, Path(folder, name))),
            )
            row(name, *(f"{a:.1f} / {b:.1f}" for a, b in zip(*pair, strict=True)))


if __name__ == "__main__":
    main()
