"""Small made-up files, under the names that the manual's commands read."""

import csv
import gzip
import json
import random

import nncore
from tests.classify.fasttext.files import SAMPLES
from tests.lm.filtering.prose import records
from tests.tag.sentences import CONLLU, columns

SUBJECTS = {
    "billing": ["the bank", "the company", "my card", "this payment"],
    "delivery": ["the parcel", "the driver", "my order", "a box"],
    "account": ["my password", "the login", "this profile", "an email"],
}
ENDINGS = ["said nothing", "came late", "was lost", "is wrong", "has changed", "failed again today"]


def examples(count, seed):
    draw = random.Random(seed)
    labels = draw.choices(list(SUBJECTS), k=count)
    return [(f"{draw.choice(SUBJECTS[label])} {draw.choice(ENDINGS)}", label) for label in labels]


def write_inputs(folder):
    def write(name, lines):
        (folder / name).write_text("".join(f"{line}\n" for line in lines))

    # Labelled lines serve as a language model's corpus too.
    for seed, part in enumerate(["train", "valid", "test"]):
        for name in (f"{part}.txt", f"ptb.{part}.txt"):
            write(name, (f"__label__{label} {text}" for text, label in examples(300, seed)))
    texts = [text for text, _ in examples(300, seed=3)]
    for seed, part in enumerate(["train", "test"]):
        write(f"{part}.conllu", [columns(CONLLU, seed=seed)])
    write("names.conll", [columns("{word} {name}")])
    write("corpus.txt", texts)
    write("new.txt", texts[:5])
    write("glove.6B.100d.txt", (f"{word} {i} 0.5 -1 0.25" for i, word in enumerate(["the", "bank", "card"])))
    with gzip.open(folder / "web.jsonl.gz", "wt") as file:
        file.writelines(f"{json.dumps({'text': text})}\n" for text in texts)
    (folder / "web").mkdir()
    for seed, name in enumerate(["clean.jsonl", "web/a.jsonl", "web/b.jsonl"]):
        write(name, (json.dumps({"text": text}) for text in records(300, seed, sentences=1)))
    with (folder / "tickets.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *examples(300, seed=4)])
    customers = (f"{i},{20 + i % 7},2024-05-{1 + i % 9:02},plan{i % 3},{i % 3 == 0}" for i in range(60))
    write("customers.csv", ["customer_id,age,joined,plan,churned", *customers])
    nncore.CountModel.estimate(texts).save_arpa(folder / "theirs.arpa")
    nncore.LanguageModel.train(folder / "train.txt", preset="fast", epochs=1).save(folder / "neural.nnc")
    SAMPLES["pruned"].write(folder / "lid.176.ftz")
