"""Measures default files, files within a budget, and fastText's quantised files of at least that size.

Run `python -m tests.benchmarks.classifiers.sizes DATA`. `--peer` needs fastText's Python module.
"""

import argparse
import lzma
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import nncore
from tests.benchmarks.classifiers.report import heading, row
from tests.benchmarks.classifiers.texts import SETS, WORDS_ONLY, cleaned, lines_of

FASTTEXT_BYTES_PER_ROW = 33
"""The least that a quantised row takes, so that the peer's file is no smaller than the budget."""


def unpacked(folder, name, scratch):
    if (folder / name).exists():
        return folder / name
    (scratch / name).write_bytes(lzma.decompress((folder / f"{name}.xz").read_bytes()))
    return scratch / name


def measured(classifier, test, scratch):
    classifier.save(scratch / "model")
    found = nncore.load(scratch / "model").without_warm_up().evaluate(test)
    return 100 * found.precision_at_1, (scratch / "model").stat().st_size / 1e6, found.calibration_error


def quantised_fasttext(name, train, test, budget, scratch):
    """The tuning of `texts.py`, and then pruning with retraining, as fastText's tutorial advises."""
    import fasttext

    train, test = cleaned(train, scratch / "clean-train.txt"), cleaned(test, scratch / "clean-test.txt")
    tuning = {"lr": 0.5} if name in (*WORDS_ONLY, "imdb") else {"lr": 1, "minn": 3, "maxn": 5}
    buckets = 2_000_000 if name == "imdb" else 200_000
    model = fasttext.train_supervised(
        str(train), epoch=25, wordNgrams=2, bucket=buckets, dim=50, thread=1, verbose=0, **tuning
    )
    cutoff = budget // FASTTEXT_BYTES_PER_ROW
    model.quantize(str(train), cutoff=cutoff, retrain=True, qnorm=True, thread=1, verbose=0)
    model.save_model(str(scratch / "model.ftz"))
    lines = lines_of(test)
    hits = [top[0] in line.split() for top, line in zip(model.predict(lines)[0], lines, strict=True)]
    return 100 * statistics.mean(hits), (scratch / "model.ftz").stat().st_size / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--sets", nargs="*", default=(*SETS, "imdb"))
    parser.add_argument("--budget", type=int, default=1_000_000, help="in bytes")
    parser.add_argument("--peer", action="store_true", help="compare with fastText's quantize")
    given = parser.parse_args()

    figures = "precision at 1", "MB", "calibration error"
    names = [f"{kind}: {figure}" for kind in ("Default", "Budget") for figure in figures]
    heading("Set", "Training, s", *names, *(f"fastText: {figure}" for figure in figures[: 2 * given.peer]))
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name in given.sets:
            train, test = (unpacked(given.data / name, file, scratch) for file in ("train.txt", "test.txt"))
            started = time.perf_counter()
            whole = nncore.TextClassifier.train(train)
            found = [time.perf_counter() - started]
            found += [*measured(whole, test, scratch), *measured(whole.shrunk(given.budget), test, scratch)]
            if given.peer:
                # On one thread fastText leaves most of its matrix uninitialised, so it needs fresh memory.
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    found += process.submit(
                        quantised_fasttext, name, train, test, given.budget, scratch
                    ).result()
            row(name, *(f"{value:.{2 if value > 0.2 else 3}f}" for value in found))


if __name__ == "__main__":
    main()
