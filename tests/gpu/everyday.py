"""What users run from day to day, on the GPU and on all of the machine's CPU cores."""

import math
import os
import subprocess
import sys
import tempfile
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import nncore
from nncore import losses, nn, optim
from tests.benchmarks.contenders import in_bursts, ours
from tests.benchmarks.workloads import Job, SmallNet
from tests.gpu.table import Row

BACKENDS = ("cupy", "numba")
LABELS, LABELLED_LINES = 50, 10_000


@cache
def lines(ptb, part="train"):
    return (ptb / f"ptb.{part}.txt").read_text().splitlines()


def train_language_model(preset, ptb, **settings):
    return nncore.LanguageModel.train(lines(ptb), preset=preset, holdout=0, **settings)


def train_classifier(ptb, **settings):
    """A line's label follows from its longest word, so there is something to learn."""
    texts = lines(ptb)[:LABELLED_LINES]
    labels = [zlib.crc32(max(text.split(), key=len).encode()) % LABELS for text in texts]
    return nncore.TextClassifier.train(texts, labels=labels, **settings)


@cache
def language_model(ptb):
    return train_language_model("default", ptb, max_steps=300)


@cache
def classifier(ptb):
    return train_classifier(ptb, epochs=1)


def steps_of(train, ptb):
    backend = nncore.get_backend()
    return ours.paused_between_reports(
        lambda tell: train(ptb, backend=backend, progress=tell, **ours.ENDLESS)
    )


def small_net_steps(_):
    return ours.small_net_training(SmallNet(), "cuda" if nncore.get_backend().name == "cupy" else "cpu")


def steps_of_own_loop(_):
    """Op by op, with no recording."""
    work = SmallNet()
    net = nn.FeedForward([work.inputs, work.hidden, work.classes], ["relu", "linear"], seed=0)
    x, y = (array[: work.batch] for array in work.examples())
    x, y, optimiser = nncore.Tensor(x), nncore.Tensor(y, dtype="int64"), optim.AdamW(net.parameters(), 0.01)

    def step():
        losses.cross_entropy(net(x), y).backward()
        optimiser.step()

    return in_bursts(step, x.backend.synchronize)


def generated_words(ptb):
    sentences = language_model(ptb).sentences(seed=0)
    return Job(lambda: sum(len(next(sentences).split()) + 1 for _ in range(20)))


def calls(model_of, method, argument, ptb):
    return in_bursts(partial(getattr(model_of(ptb), method), argument))


SENTENCE = "the company said it expects to report a loss for the third quarter"
JOBS = {
    **{
        f"Step of `{preset}`": partial(steps_of, partial(train_language_model, preset))
        for preset in ("fast", "default", "best")
    },
    "Scoring with `default`, a token": lambda ptb: Job(
        lambda: language_model(ptb).evaluate(lines(ptb, "test")).tokens
    ),
    "`log_prob` of one sentence": partial(calls, language_model, "log_prob", SENTENCE),
    "`next_words`": partial(calls, language_model, "next_words", SENTENCE),
    "`generate`, a word": generated_words,
    "Step of a classifier": partial(steps_of, partial(train_classifier, holdout=0)),
    "Training a classifier, in all": lambda ptb: Job(lambda: bool(train_classifier(ptb))),
    "`predict`, a text of many": lambda ptb: Job(lambda: len(classifier(ptb).predict(lines(ptb)))),
    "`predict` of one text": partial(calls, classifier, "predict", [SENTENCE]),
    "Step of a small net, `fit_arrays`": small_net_steps,
    "Step of a small net, in a loop of one's own": steps_of_own_loop,
}
"""Each makes a job on the backend in force, from the folder of the Penn Treebank."""


def make_job(backend, title, ptb):
    os.environ["NNCORE_BACKEND"] = backend
    return JOBS[title](ptb)


def entries(ptb):
    return {(name, title): (name, partial(make_job, name, title, ptb)) for title in JOBS for name in BACKENDS}


def start_up_seconds(model, backend):
    """`nncore lm score` on one line, as a whole process: with empty caches of compiled code, and again."""
    caches = dict.fromkeys(("NNCORE_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"), model.parent / backend)
    command, seconds = [sys.executable, "-m", "nncore", "lm", "score", model, "-", "--backend", backend], []
    for _ in range(2):
        started = time.perf_counter()
        done = subprocess.run(
            command, input=SENTENCE.encode(), env=os.environ | caches, stdout=subprocess.DEVNULL
        )
        seconds.append(math.nan if done.returncode else time.perf_counter() - started)
    return seconds


def rows(seconds, ptb):
    for title in JOBS:
        yield Row(f"{title}, µs", ", ".join(f"{name} {seconds[name, title] * 1e6:,.2f}" for name in BACKENDS))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        language_model(ptb).save(model := Path(folder, "model.nnc"))
        runs = dict(zip(BACKENDS, pool.map(partial(start_up_seconds, model), BACKENDS), strict=True))
        yield Row(
            "Scoring a line from the shell, s",
            "; ".join(f"{name} {a:.1f}, then {b:.1f}" for name, (a, b) in runs.items()),
            False if any(math.isnan(a + b) for a, b in runs.values()) else None,
        )
