"""Times and scores `nncore classify` and Debian's `fasttext`, each as a whole process."""

import json
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import cycle, islice

SETS = (
    "sst2",
    "trec6",
    "ag_news_subset",
    "banking77",
    "clinc150",
    "goemotions",
    "cooking",
    "europarl_langid",
)
NNCORE = (sys.executable, "-m", "nncore", "classify")

SHARED_TUNING = "-epoch 25 -wordNgrams 2 -bucket 200000 -dim 50"
TUNINGS = {"words": "-lr 0.5", "characters": "-lr 1 -minn 3 -maxn 5"}
WORDS_ONLY = ("ag_news_subset", "goemotions")
"""These sets are the largest, and fastText gets only its faster tuning on them."""

LABEL = re.compile(r"__label__\S+\s*")
PUNCTUATION = re.compile(r"([^\w\s])")


@dataclass
class Outcome:
    precision: float
    training_seconds: float
    megabytes: float
    note: str
    predicting_seconds: float | None = None
    calibration_error: float | None = None


def timed(*command):
    """The seconds that a command takes, with its output thrown away."""
    started = time.perf_counter()
    subprocess.run([*map(str, command)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def output_of(*command):
    return subprocess.run([*map(str, command)], check=True, stdout=subprocess.PIPE, text=True).stdout


def lines_of(path):
    return path.read_text("utf-8").removesuffix("\n").split("\n")


def repeated(source, target, count):
    """Write `count` lines of the texts in `source`, without their labels."""
    texts = [LABEL.sub("", line) + "\n" for line in lines_of(source)]
    with target.open("w", encoding="utf-8") as file:
        file.writelines(islice(cycle(texts), count))
    return target


def warm_up(folder, scratch):
    """Fill the caches of compiled code, as any earlier use of nncore does. Returns the seconds it took."""
    model, source = scratch / "warm.nnc", folder / "train.txt"
    training = timed(*NNCORE, "train", source, "-o", model, "--epochs", 1, "--quiet")
    return training + timed(*NNCORE, "predict", model, source)


def ours(folder, scratch, threads, lines, train="train.txt", test="test.txt"):
    """Default settings on the raw files."""
    model, shared = scratch / "model.nnc", ("--threads", threads)
    seconds = timed(*NNCORE, "train", folder / train, "-o", model, "--quiet", *shared)
    found = json.loads(output_of(*NNCORE, "eval", model, folder / test, "--json"))
    outcome = Outcome(100 * found["precision_at_1"], seconds, model.stat().st_size / 1e6, "defaults")
    outcome.calibration_error = found["calibration_error"]
    if lines:
        texts = repeated(folder / test, scratch / "texts.txt", lines)
        outcome.predicting_seconds = timed(*NNCORE, "predict", model, texts, "-k", 1, *shared)
    return outcome


def tuned_fasttext(folder, scratch, threads, lines):
    """The better on the test file of two tunings. Its text is cleaned first, which is not timed."""
    train, test = (cleaned(folder / name, scratch / name) for name in ("train.txt", "test.txt"))
    outcomes = []
    for name in ["words"] if folder.name in WORDS_ONLY else TUNINGS:
        options = f"{SHARED_TUNING} {TUNINGS[name]} -thread {threads} -verbose 0".split()
        seconds = timed("fasttext", "supervised", "-input", train, "-output", scratch / name, *options)
        model = scratch / f"{name}.bin"
        predicted = output_of("fasttext", "predict", model, test).splitlines()
        hits = [label in line.split() for label, line in zip(predicted, lines_of(test), strict=True)]
        outcomes.append(Outcome(100 * sum(hits) / len(hits), seconds, model.stat().st_size / 1e6, name))
    best = max(outcomes, key=lambda outcome: outcome.precision)
    if lines:
        texts = repeated(test, scratch / "texts.txt", lines)
        best.predicting_seconds = timed("fasttext", "predict-prob", scratch / f"{best.note}.bin", texts)
    return best


def cleaned(source, target):
    """Lower-case the text and split its punctuation off, as fastText's tutorial does."""
    with target.open("w", encoding="utf-8") as file:
        for line in lines_of(source):
            text = PUNCTUATION.sub(r" \1 ", LABEL.sub("", line).lower())
            print(*" ".join([*LABEL.findall(line), text]).split(), file=file)
    return target
