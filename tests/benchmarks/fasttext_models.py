"""fastText's own models, on nncore and on fastText's ports: agreement, speed, opening and memory.

    python -m tests.benchmarks.fasttext_models DATA PEERS WORK agreement|lists|single|memory

DATA has `fasttext/lid.176.ftz`, and the folders `europarl_langid`, `ag_news_subset`, `cooking` and `imdb`.
PEERS has a folder for each package in `LIST_PEERS`, from `pip install --target`, since their modules clash.
WORK keeps the models that `fasttext-numpy2`, which is fastText's own code, trains: 1.4 GB.
"""

import importlib
import multiprocessing
import os
import random
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import psutil

import nncore
from nncore.classify.fasttext.classifier import FastTextClassifier
from nncore.interop import fasttext as ours
from nncore.io.lines import read_lines
from tests.interop.fasttext_agreement import disagreement

ORIGINAL = "fasttext-numpy2"
LIST_PEERS = {
    "fasttext-new": "fasttext_new",
    "fasttext-turbo": "fasttext",
    "fasttext-parallel": "fasttext_parallel",
    ORIGINAL: "fasttext",
}
LARGE_MODELS = {
    "characters.bin": ("europarl_langid", {"minn": 2, "maxn": 5, "dim": 64, "epoch": 1}),
    "word-pairs.bin": ("ag_news_subset", {"wordNgrams": 2, "dim": 100, "epoch": 2}),
}
SCRIPTS = {"Cyrillic": 0x430, "Arabic": 0x627, "Devanagari": 0x915, "Han": 0x4E00, "Hangul": 0xAC00}
"""The first of 26 letters each."""
ROUNDS, WORKERS = 5, 4

data, peers, work = map(Path, sys.argv[1:4])


def peer(package):
    sys.path.insert(0, str(peers / package))
    return importlib.import_module(LIST_PEERS[package])


def texts_of(*names, count=None):
    lines = (line for name in names for line in read_lines(next(data.glob(f"{name}.txt*"))))
    return [line.split(" ", 1)[1] for line in islice(lines, count)]


def sentences():
    return texts_of("europarl_langid/train", "europarl_langid/test")


def documents():
    return texts_of("imdb/test", count=5000)


def models():
    for name, (corpus, settings) in LARGE_MODELS.items():
        if not (work / name).exists():
            in_a_process(train_large, name, corpus, settings)
        with (work / name).open("rb") as file:  # How a file entered the page cache decides its pages' size.
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return [data / "fasttext/lid.176.ftz", *(work / name for name in LARGE_MODELS)]


def train_large(name, corpus, settings):
    trained = peer(ORIGINAL).train_supervised(str(data / corpus / "train.txt"), lr=0.5, thread=1, **settings)
    trained.save_model(str(work / name))


def in_a_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def agreement():
    """Sentences in Latin and Greek letters, and others with their letters swapped for those of `SCRIPTS`."""
    original, draw = peer(ORIGINAL), random.Random(0)
    tables = [{}] * 5 + [{ord("a") + i: first + i for i in range(26)} for first in SCRIPTS.values()]
    lines = [line.translate(draw.choice(tables)) for line in draw.sample(sentences(), 7000)]
    lines += [line.translate(draw.choice(tables)) for line in read_lines(data / "cooking/test.txt")]

    def compare(path):
        print(f"{path.name:18}{disagreement(ours.load_model(path), original.load_model(str(path)), lines)}")

    compare(data / "fasttext/lid.176.ftz")
    sizes = {"dim": 10, "bucket": 20_000, "minn": 2, "maxn": 4, "wordNgrams": 2, "minCountLabel": 20}
    for loss in "softmax", "hs", "ova", "ns":
        path = str(data / "cooking/train.txt")  # -qout needs 256 labels.
        trained = original.train_supervised(path, loss=loss, lr=0.5, thread=12, verbose=0, **sizes)
        trained.save_model(str(work / f"{loss}.bin"))
        trained.quantize(cutoff=5000, dsub=3, qnorm=True, qout=True)
        trained.save_model(str(work / f"{loss}.ftz"))
        compare(work / f"{loss}.bin")
        compare(work / f"{loss}.ftz")


def time_lists(package, path, remembers=False):
    """Each round has new strings, which keep no UTF-8. Unless nncore `remembers`, its cache is empty."""
    times = []
    model = (ours if package == "nncore" else peer(package)).load_model(str(path))
    for read in sentences, documents:
        rounds = []
        for _ in range(ROUNDS if package in ("nncore", "fasttext-new") else 1):
            if package == "nncore" and not remembers:
                model.classifier = FastTextClassifier(model.classifier.file.data)
            predict, texts = model.batch if package == "fasttext-parallel" else model.predict, read()
            predict(["a"] * 100)
            rounds.append(seconds(partial(predict, texts)))
        times.append(min(rounds))
    return times


def lists():
    sizes = [sum(len(text.encode()) for text in read()) / 1e6 for read in (sentences, documents)]

    def report(name, package, path, remembers=False):
        times = zip(sizes, in_a_process(time_lists, package, path, remembers), strict=True)
        print(f"{path.name:16}{name:20}", *(f"{size / taken:7.1f}" for size, taken in times), flush=True)

    print("MB/s for sentences and for documents")
    for path in models():
        report("nncore, words seen", "nncore", path, remembers=True)
        for package in "nncore", *LIST_PEERS:
            report(package, package, path)


def single():
    original, whole = peer(ORIGINAL), sentences()
    cases = {
        "5 words": ([" ".join(text.split()[:5]) for text in whole[:6000]], 1),
        "sentence": (whole[:6000], 1),
        "sentence, k=-1": (whole[:3000], -1),
        "document, k=-1": (documents()[:600], -1),
    }
    print("microseconds for nncore and for fastText")
    for path in models():
        pair = ours.load_model(path), original.load_model(str(path))
        for name, (texts, k) in cases.items():
            calls = [
                lambda m=m, texts=texts, k=k: [m.predict(text, k) and None for text in texts] for m in pair
            ]
            times = zip(*([seconds(call) for call in calls] for _ in range(ROUNDS)), strict=True)
            print(f"{path.name:16}{name:18}", *(f"{min(taken) / len(texts) * 1e6:7.1f}" for taken in times))


def worker(path, barrier, results):
    """Proportional set sizes count a shared page once over all the processes that use it."""

    def used():
        barrier.wait()
        size = psutil.Process().memory_full_info().pss
        barrier.wait()
        return size

    texts, imported = sentences() + documents(), used()
    nncore.get_backend()
    started = used()
    start = time.perf_counter()
    model = ours.load_model(path)
    opening = time.perf_counter() - start
    model.predict(texts)
    # As after a long run, every page is in use.
    model.classifier.file.data[:: os.sysconf("SC_PAGESIZE")].sum()
    final = used()
    results.put((opening, final - started, final - imported))


def memory():
    context = multiprocessing.get_context("spawn")
    for path in models()[1:]:
        barrier, results = context.Barrier(WORKERS), context.Queue()
        for _ in range(WORKERS):
            context.Process(target=worker, args=(path, barrier, results)).start()
        openings, *sizes = zip(*(results.get() for _ in range(WORKERS)), strict=True)
        size = path.stat().st_size
        print(f"{path.name}, {size / 1e6:.0f} MB: opens in {max(openings):.3f} s; ", end="")
        print(f"{WORKERS} workers use {sum(sizes[0]) / size:.2f} times its size, ", end="")
        print(f"or {sum(sizes[1]) / size:.2f} if starting the backend counts")


if __name__ == "__main__":
    {"agreement": agreement, "lists": lists, "single": single, "memory": memory}[sys.argv[4]]()
