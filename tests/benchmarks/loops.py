"""Each job through the CLI and through Python, beside the loop that a user would write with its peer.

Run `python -m tests.benchmarks.loops DATA [JOB...]`. Times are the best of `ROUNDS`. A command's is its whole
process; the other two start with their models loaded.
"""

import csv
import gzip
import json
import re
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import chdir
from functools import partial
from itertools import islice
from pathlib import Path

import fasttext
import kenlm
import numpy as np
import pandas
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import nncore
from nncore.io.lines import read_lines
from tests.benchmarks import taggers
from tests.scale.processes import NNCORE

ROUNDS, SMALL, SHARDS = 2, 200, 10

data = Path(sys.argv[1]).resolve()
LID = data / "fasttext/lid.176.ftz"


def command(*arguments):
    return lambda: subprocess.run([*NNCORE, *map(str, arguments)], check=True, capture_output=True)


def news(count):
    """Write that many sentences as `in.*` and as shards, and return them as a frame."""
    texts = list(islice(read_lines(data / "news/train.txt.xz"), count))
    frame = pandas.DataFrame({"url": [f"https://example.org/{i}" for i in range(count)], "text": texts})
    Path("in.txt").write_text("\n".join([*texts, ""]))
    frame.to_json("in.jsonl", orient="records", lines=True)
    frame.to_csv("in.csv", index=False)
    frame.to_parquet("in.parquet")
    return frame


def filter_lines(keeps, source, output, opened=open):
    with opened(source, "rt") as lines, opened(output, "wt") as kept:
        kept.writelines(line for line in lines if keeps(json.loads(line)["text"]))


def records(count):
    frame, ours, peer = news(count), nncore.load(LID), fasttext.load_model(str(LID))
    Path("in").mkdir()
    for shard in range(SHARDS):
        frame[shard::SHARDS].to_json(f"in/{shard}.jsonl.gz", orient="records", lines=True)

    def keeps(text):
        return peer.predict(text)[0] == ("__label__en",)

    def of_csv():
        with Path("in.csv").open(newline="") as rows, Path("loop.csv").open("w", newline="") as kept:
            csv.writer(kept).writerows(row for row in csv.reader(rows) if keeps(row[1]))

    def of_parquet():
        table = pandas.read_parquet("in.parquet")
        table[table.text.map(keeps)].to_parquet("loop.parquet")

    def of_shards():
        for path in Path("in").iterdir():
            filter_lines(keeps, path, path.name, partial(gzip.open, compresslevel=1))

    def annotate():
        with Path("in.jsonl").open() as lines, Path("loop.jsonl").open("w") as output:
            for record in map(json.loads, lines):
                [label], [probability] = peer.predict(record["text"])
                print(json.dumps(record | {"label": label, "probability": probability}), file=output)

    loops = {".jsonl": lambda: filter_lines(keeps, "in.jsonl", "loop.jsonl"), ".csv": of_csv}
    for suffix, loop in (loops | {".parquet": of_parquet, "/": of_shards}).items():
        paths = Path(f"in{suffix}"), f"out{suffix}"
        run = command("classify", "filter", LID, paths[0], "--keep", "en", "-o", paths[1])
        yield f"classify filter in{suffix}", run, partial(ours.filter, *paths, keep="en"), loop
    run = command("classify", "predict", LID, "in.jsonl", "--annotate", "-o", "out.jsonl")
    yield "classify predict --annotate", run, lambda: ours.annotate(Path("in.jsonl"), "out.jsonl"), annotate
    yield "predict(frame)", None, lambda: ours.predict(frame), lambda: peer.predict(frame.text.tolist())


def lm_filter(count):
    news(count)
    for output in "lm.nnc", "lm.arpa":
        command("lm", "count", data / "news/valid.txt.xz", "-o", output)()
    ours, peer = nncore.load("lm.nnc"), kenlm.Model("lm.arpa")
    yield (
        "lm filter",
        command("lm", "filter", "lm.nnc", "in.jsonl", "-o", "out.jsonl"),
        lambda: ours.filter(Path("in.jsonl"), "out.jsonl"),
        lambda: filter_lines(lambda text: peer.perplexity(text) < 5000, "in.jsonl", "loop.jsonl"),
    )


def explain(count):
    texts, ours, peer = news(count).text.tolist(), nncore.load(LID), fasttext.load_model(str(LID))

    def loop():
        for words in map(str.split, texts):
            peer.predict([" ".join(word for word in words if word != out) for out in {"", *words}], k=-1)

    yield "classify explain", command("classify", "explain", LID, "in.txt"), lambda: ours.explain(texts), loop


def audit(count):
    lines, path = list(islice(read_lines(data / "ag_news_subset/train.txt"), count)), Path("in.txt")
    path.write_text("\n".join(lines))
    labels, texts = zip(*(line.split(" ", 1) for line in lines), strict=True)

    def loop():
        features = TfidfVectorizer().fit_transform(texts)
        cross_val_predict(LogisticRegression(), features, np.array(labels), method="predict_proba")

    yield (
        "classify audit",
        command("classify", "audit", path),
        lambda: nncore.TextClassifier.audit(path),
        loop,
    )


def tables(count):
    def read(path):
        frame = pandas.read_csv(path, na_values="?")
        return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))

    training, rows = read(data / "adult/train.csv"), read(data / "adult/test.csv").drop(columns="income")
    (frame := rows.sample(count, replace=True, random_state=0)).to_csv("in.csv", index=False)
    (ours := nncore.TextClassifier.train(training, label_column="income")).save("table.nnc")
    labels = training.pop("income")
    peer = HistGradientBoostingClassifier().fit(training, labels)
    run = command("classify", "predict", "table.nnc", "in.csv")
    yield "table", run, lambda: ours.probabilities(Path("in.csv")), lambda: peer.predict_proba(read("in.csv"))
    yield "table as a frame", None, lambda: ours.probabilities(frame), lambda: peer.predict_proba(frame)


def raw_tags(count):
    texts, training = news(count).text.tolist(), taggers.read(data / "uner_en_ewt", "train")
    (ours := nncore.Tagger.train(training)).save("names.nnc")
    peer, words = taggers.Crf(training), re.compile(r"\w+|\S").findall
    run = command("tag", "predict", "names.nnc", "in.txt")
    yield "tag predict, raw text", run, lambda: ours.spans(texts), lambda: peer.tag(map(words, texts))


def milliseconds(work):
    def once():
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return "" if work is None else f"{1000 * min(once() for _ in range(ROUNDS)):,.1f}"


def main():
    large = {records: 100_000, lm_filter: 100_000, explain: 2_000, audit: 10_000}
    large |= {tables: 100_000, raw_tags: 10_000}
    warnings.simplefilter("ignore")
    print("| Job | Records | Command, ms | Python, ms | Loop, ms |\n|---|---|---|---|---|")
    for job in (job for job in large if job.__name__ in sys.argv[2:] or not sys.argv[2:]):
        for count in SMALL, large[job]:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                for name, *ways in job(count):
                    print(f"| {name} | {count:,} |", *(f"{milliseconds(way)} |" for way in ways), flush=True)


if __name__ == "__main__":
    main()
