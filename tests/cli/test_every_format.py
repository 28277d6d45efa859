"""The same records give the same result from every command, however they are stored or handed over."""

import csv
import gzip
import io
import json
import lzma
import math
import re
import sys
from functools import partial
from pathlib import Path

import pytest

import nncore
from nncore.cli import main
from nncore.lm.selection import select
from tests.lm.tiny import trained

pytestmark = pytest.mark.filterwarnings("ignore::nncore.NncoreWarning")

WORDS = {"pet": ["the cat", 'a "dog"', "the fish, too"], "wild": ["some mice", "a bird; é", "the barn owl"]}
RECORDS = [
    {"id": 3 * i + j, "text": f"{subject} sees {other}", "label": label}
    for i, (label, subject) in enumerate((label, word) for label, words in WORDS.items() for word in words)
    for j, other in enumerate(WORDS[label])
]
TINY = "--epochs 1 --quiet"

TRAINING = {
    "lm train": f"lm train DATA -o new.nnc {TINY} --embedding-size 4 --hidden-size 4",
    "lm count": "lm count DATA -o new.nnc --order 2",
    "classify train": f"classify train DATA -o new.nnc {TINY} --holdout 0",
}
PRINTING = {
    "lm eval": "lm eval lm.nnc DATA",
    "classify eval": "classify eval classifier.nnc DATA",
    "classify predict": "classify predict classifier.nnc DATA -k 2",
}
WRITING = {
    "lm score": "lm score lm.nnc DATA",
    "lm filter": "lm filter lm.nnc DATA --max-perplexity MEDIAN",
    "lm select": "lm select lm.nnc general.nnc DATA --keep 5 --json",
    "classify annotate": "classify predict classifier.nnc DATA --annotate --prefix new_",
    "classify filter": "classify filter classifier.nnc DATA --keep wild",
}
COMMANDS = TRAINING | PRINTING | WRITING


def as_jsonl(records):
    return "".join(f"{json.dumps(record)}\n" for record in records).encode()


def as_array(records, indent=None):
    return json.dumps(records, indent=indent, ensure_ascii=False).encode()


def as_table(records, delimiter=","):
    writer = csv.DictWriter(text := io.StringIO(), list(RECORDS[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().encode()


def as_parquet(records):
    pyarrow, file = pytest.importorskip("pyarrow"), io.BytesIO()
    pytest.importorskip("pyarrow.parquet").write_table(pyarrow.Table.from_pylist(records), file, 5)
    return file.getvalue()


FORMATS = {
    "jsonl": as_jsonl,
    "json": partial(as_array, indent=2),
    "csv": as_table,
    "tsv": partial(as_table, delimiter="\t"),
    "parquet": as_parquet,
}


def saved(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content)
    return name


def piped(content):
    sys.stdin = io.TextIOWrapper(io.BufferedReader(io.BytesIO(content)))
    return "-"


def sharded(suffix, write):
    return [saved(f"shards/{start:02}.{suffix}", write(RECORDS[start : start + 7])) for start in (0, 7, 14)]


WAYS = {
    "named": lambda suffix, write: saved(f"data.{suffix}", write(RECORDS)),
    "misnamed": lambda _, write: saved("data.txt", write(RECORDS)),
    "compressed": lambda suffix, write: saved(f"data.{suffix}.xz", lzma.compress(write(RECORDS), preset=0)),
    "piped": lambda _, write: piped(write(RECORDS)),
    "piped and compressed": lambda _, write: piped(gzip.compress(write(RECORDS))),
    "several files": lambda suffix, write: " ".join(sharded(suffix, write)),
    "a folder": lambda suffix, write: sharded(suffix, write) and saved("shards/_SUCCESS", b"") and "shards",
}
QUICK = {("jsonl", "piped"), ("json", "named"), ("csv", "misnamed"), ("tsv", "a folder")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, texts = tmp_path_factory.mktemp("models"), [record["text"] for record in RECORDS]
    trained("fast").save(folder / "lm.nnc")
    nncore.CountModel.estimate(texts[9:], order=2).save(folder / "general.nnc")
    nncore.TextClassifier.train(RECORDS, epochs=9, holdout=0, backend="numpy").save(folder / "classifier.nnc")
    (folder / "clean.jsonl").write_bytes(as_jsonl(RECORDS))
    return folder


@pytest.fixture
def outcome(folder, tmp_path, monkeypatch, capsys):
    """What a command prints, trains or writes. Of a record, that is its text and its new fields."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NNCORE_BACKEND", "numpy")
    monkeypatch.setattr(sys, "stdin", sys.stdin)
    for file in folder.iterdir():
        Path(file.name).write_bytes(file.read_bytes())
    scores = sorted(score.perplexity for score in trained("fast").scores(RECORDS))
    median = str((scores[8] + scores[9]) / 2 + 0.01)

    def outcome(name, data):
        command = COMMANDS[name].replace("DATA", data).replace("MEDIAN", median)
        Path("new.nnc").unlink(missing_ok=True)
        status = main((command + " -o out.jsonl" * (name in WRITING)).split())
        out, message = capsys.readouterr()
        if status:
            return message
        if name in TRAINING:
            return behaviour(nncore.load("new.nnc"))
        return written("out.jsonl") if name in WRITING else [printed(line) for line in out.splitlines()]

    return outcome


def behaviour(model):
    return model.probabilities(RECORDS).tolist() if hasattr(model, "labels") else model.log_probs(RECORDS)


def written(path):
    """Tables of text have no types, and float32 sums round differently in batches of another size."""
    return [
        {name: Near(value) if isinstance(value, float) else str(value) for name, value in record.items()}
        for record in map(json.loads, Path(path).read_text().splitlines())
    ]


def printed(line):
    return [Near(word) if re.fullmatch(r"-?\d+\.\d+", word) else word for word in line.split()]


class Near(float):
    def __eq__(self, other):
        return math.isclose(self, other, rel_tol=1e-4, abs_tol=2e-4)


_expected = {}


def expected(outcome, name):
    if name not in _expected:
        _expected[name] = outcome(name, "clean.jsonl")
        assert _expected[name]
        assert not isinstance(_expected[name], str)
    return _expected[name]


def cases():
    for suffix in FORMATS:
        for way in WAYS:
            yield pytest.param(suffix, way, marks=() if (suffix, way) in QUICK else pytest.mark.slow)


@pytest.mark.parametrize(("suffix", "way"), list(cases()))
def test_every_command_gives_the_same_result(outcome, suffix, way):
    for name in COMMANDS:
        assert outcome(name, WAYS[way](suffix, FORMATS[suffix])) == expected(outcome, name), name


def test_plain_lines_give_the_same_result(outcome):
    texts = saved("texts.txt", "".join(f"{record['text']}\n" for record in RECORDS).encode())
    lines = "".join(f"__label__{record['label']} {record['text']}\n" for record in RECORDS)
    for name in COMMANDS:
        found = outcome(name, piped(lines.encode()) if name in ("classify train", "classify eval") else texts)
        wanted = expected(outcome, name)
        if name in WRITING:
            wanted = [
                {key: value for key, value in one.items() if key not in ("id", "label")} for one in wanted
            ]
        assert found == wanted, name


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("data.csv", as_jsonl(RECORDS), "begins as JSON does; give --format jsonl"),
        ("data.jsonl", as_table(RECORDS), "if the file is not JSON Lines, give --format"),
        ("data.parquet", as_jsonl(RECORDS), "is not Parquet; name its format with --format"),
        ("data.txt", as_table(RECORDS).partition(b"\n")[2], "looks like a table; give --format csv"),
        ("data.txt", b"ARROW1\0\0" + bytes(50), "is an Arrow file"),
        ("data", b"PK\3\4" + bytes(26) + b"[Content_Types].xml", "is a spreadsheet"),
    ],
    ids=range(6),
)
def test_every_command_names_the_cause_of_a_doubt(outcome, name, content, cause):
    for command in COMMANDS:
        assert cause in outcome(command, saved(name, content)), command


@pytest.mark.parametrize(
    ("suffix", "bad"), [("jsonl", b'{"id": 1}\n{oops\n'), ("csv", b'1,"a"b,pet\n2,caf\xe9,pet\n')]
)
def test_every_command_stops_at_bad_records_or_skips_them(outcome, suffix, bad):
    name = saved(f"data.{suffix}", FORMATS[suffix](RECORDS) + bad)
    for command in COMMANDS:
        assert f"{name}, line 2" in outcome(command, name).replace("line 19", "line 20"), command
        places = [[], []] * (command == "classify predict")
        found, wanted = outcome(command, f"{name} --on-error skip"), expected(outcome, command)
        assert found == (wanted + places if places else wanted), command


FRAMES = {
    "pandas": lambda pandas: pandas.DataFrame(RECORDS, index=range(50, 50 + len(RECORDS))),
    "pandas, nullable": lambda pandas: pandas.DataFrame(RECORDS).convert_dtypes(),
    "pandas, categories": lambda pandas: pandas.DataFrame(RECORDS).astype({"label": "category"}),
    "polars": lambda polars: polars.DataFrame(RECORDS),
    "pyarrow": lambda pyarrow: pyarrow.Table.from_pylist(RECORDS),
    "pyarrow, batch": lambda pyarrow: pyarrow.RecordBatch.from_pylist(RECORDS),
    "pyarrow, stream": lambda pyarrow: pyarrow.Table.from_pylist(RECORDS).to_reader(5),
}
VALUES = {
    "json, dicts": lambda _: iter(RECORDS),
    "json, an open file": lambda _: io.StringIO(as_table(RECORDS).decode().replace("\r", "")),
    "json, paths": lambda _: list(map(Path, sharded("jsonl", as_jsonl))),
}


@pytest.mark.parametrize("kind", [*VALUES, *(pytest.param(kind, marks=pytest.mark.slow) for kind in FRAMES)])
def test_every_call_gives_the_same_result(outcome, kind):
    lm, general, classifier = map(nncore.load, ("lm.nnc", "general.nnc", "classifier.nnc"))

    def output(call, **options):
        return lambda data: (call(data, "out.jsonl", **options), written("out.jsonl"))

    calls = [
        lambda data: behaviour(nncore.LanguageModel.train(data, epochs=1, embedding_size=4, hidden_size=4)),
        lambda data: behaviour(nncore.CountModel.estimate(data, order=2)),
        lambda data: behaviour(nncore.TextClassifier.train(data, epochs=1, holdout=0)),
        lambda data: [Near(found.difference) for found in select(lm, general, data, keep=5)],
        lambda data: list(map(Near, lm.log_probs(data))),
        lambda data: lm.evaluate(data).tokens,
        lambda data: classifier.evaluate(data).matrix,
        lambda data: [found[0].label for found in classifier.predict(data)],
        lambda data: output(lm.annotate)(data)[1],
        lambda data: output(classifier.annotate, prefix="new_")(data)[1],
        lambda data: output(classifier.filter, drop="pet")(data)[0].kept,
    ]
    make = partial((FRAMES | VALUES)[kind], pytest.importorskip(kind.partition(",")[0]))
    for number, call in enumerate(calls):
        assert call(make()) == call(Path("clean.jsonl")), number
