import gzip
import json
import select
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nncore import CountModel
from nncore.io import numerals
from tests.cli import lm_commands
from tests.lm.tiny import SENTENCES, train, trained

run = lm_commands.run

TEXTS = [SENTENCES[0], "", "zzz \x1b qqq", ' cat\t"the" é', SENTENCES[7]]
RECORDS = [
    '{"id": 12345678901234567890.10, "text": "the cat sees a fish\\na dog likes the bird", "é": {"a": []}}',
    '{"text":"zzz \\ud83d"} ',
]


def save(name, lines):
    Path(name).write_bytes("\n".join(lines).encode(errors="surrogateescape"))


def table(lines):
    return np.array([line.split("\t") for line in lines], float)


def test_each_line_gives_one_line_that_agrees_with_python(run):
    save("in.txt", TEXTS)
    expected = np.array([(*score, score.perplexity) for score in trained("fast").scores(TEXTS)])
    assert table(run("lm score fast.nnc in.txt").lines) == pytest.approx(expected, abs=1e-4)
    rough = np.array(list(trained("fast").unnormalised_scores(TEXTS)))
    assert table(run("lm score fast.nnc in.txt --unnormalised").lines) == pytest.approx(rough, abs=1e-4)
    save("in.txt", [])
    assert run("lm score fast.nnc in.txt") == (0, [], "")


def test_digits_are_those_that_python_prints():
    generator = np.random.default_rng(0)
    values = (generator.uniform(-1, 1, (2000, 1)) * 10.0 ** generator.integers(-5, 12, (2000, 1))).round(
        4
    ) + 0
    assert (abs(values) < numerals.FIXED_LIMIT).all()
    assert numerals.format_table(values, (4,)) == "".join(f"{value:.4f}\n" for [value] in values)


def test_records_keep_their_other_fields_as_they_were_written(run):
    Path("in.jsonl.gz").write_bytes(gzip.compress("\r\n\r\n".join(RECORDS).encode()))
    lines = run("lm score fast.nnc in.jsonl.gz").lines
    for line, record, score in zip(
        lines, RECORDS, trained("fast").scores(RECORDS, format="jsonl"), strict=True
    ):
        added = {**score._asdict(), "perplexity": score.perplexity}
        assert line.startswith(record.strip()[:-1])
        assert json.loads(line) == json.loads(record) | {
            name: pytest.approx(value, abs=1e-4) for name, value in added.items()
        }


def test_a_field_is_never_overwritten(run):
    save("in.jsonl", ['{"text": "a", "tokens": "mine"}'])
    assert run("lm score fast.nnc in.jsonl").is_refusal("--prefix")
    [line] = run("lm score fast.nnc in.jsonl --prefix lm_ --unnormalised").lines
    assert list(json.loads(line)) == ["text", "tokens", "lm_log_prob", "lm_tokens", "lm_oov"]
    [line] = run("lm score fast.nnc in.jsonl --prefix", '%s"').lines
    assert json.loads(line)['%s"tokens'] == 2


def test_an_infinite_perplexity_is_null(run):
    save("in.txt", ["q" * 500, "the cat"])
    first, second = (json.loads(line)["perplexity"] for line in run("lm score fast.nnc in.txt --json").lines)
    assert (first, second) == (
        None,
        pytest.approx(next(trained("fast").scores(["the cat"])).perplexity, 1e-4),
    )


def test_per_token_detail_adds_up(run):
    save("in.txt", TEXTS)
    records = list(map(json.loads, run("lm score fast.nnc in.txt --per-token").lines))
    assert [record["text"] for record in records] == TEXTS
    for record in records:
        tokens = record["per_token"]
        assert [token["token"] for token in tokens] == [*record["text"].split(), "</s>"]
        assert sum(token["log_prob"] for token in tokens) == pytest.approx(record["log_prob"], abs=1e-3)
        assert sum(token["oov"] for token in tokens) == record["oov"]


def test_filter_prints_what_is_within_bounds_unchanged(run):
    save("in.txt", TEXTS)
    save("in.jsonl", RECORDS)
    assert run("lm filter fast.nnc in.txt --max-perplexity 4").lines == [TEXTS[0], TEXTS[4]]
    assert run("lm filter fast.nnc in.txt --min-perplexity 4").lines == TEXTS[1:4]
    assert run("lm filter fast.nnc in.jsonl --max-perplexity 4 --field text").lines == RECORDS[:1]
    detailed = run("lm filter fast.nnc in.jsonl --max-perplexity 4 --per-token").lines
    assert detailed == run("lm score fast.nnc in.jsonl --per-token").lines[:1]


def test_filter_spells_out_control_characters_on_a_terminal(run, monkeypatch):
    save("in.txt", ["a\t\x1b[2J"])
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run("lm filter fast.nnc in.txt --min-perplexity 1").lines == ["a\t\\x1b[2J"]


def test_select_keeps_in_domain_records(run):
    train(["zzz qqq", "the end"] * 20).save("general.nnc")
    save("in.jsonl", RECORDS)
    assert run("lm select fast.nnc general.nnc in.jsonl").lines == RECORDS[:1]
    differences = [
        json.loads(line)["difference"]
        for line in run("lm select fast.nnc general.nnc in.jsonl --keep 2 --json").lines
    ]
    assert differences[0] < 0
    assert differences[1] is None  # Gibberish has an infinite difference.


@pytest.mark.parametrize(
    "command",
    [
        "score fast.nnc",
        "filter fast.nnc --min-perplexity 1",
        "select fast.nnc fast.nnc",
        "eval --json fast.nnc",
    ],
)
def test_a_bad_record_stops_the_run_or_is_counted(run, command):
    save("good.jsonl", RECORDS)
    save("bad.jsonl", [RECORDS[0], "{oops", '{"text": 5}', RECORDS[1]])
    assert run(f"lm {command} bad.jsonl").is_refusal("bad.jsonl, line 2")
    save("bad.jsonl", [RECORDS[0], "{oops", '{"text": "\udce9"}', '{"text": 5}', RECORDS[1]])
    result = run(f"lm {command} bad.jsonl --on-error skip")
    assert (result.status, len(result.lines)) == (0, len(run(f"lm {command} good.jsonl").lines))
    assert "skipped 3 bad records" in result.message
    save("bad.jsonl", ["{oops", '{"id": "a"}'])
    result = run(f"lm {command} bad.jsonl --on-error skip")
    assert result.status == 1
    assert "no record of bad.jsonl" in result.message


def test_a_skipped_line_keeps_its_place_in_the_table(run):
    save("in.txt", ["the cat", "caf\udce9", "a dog"])
    assert run("lm score fast.nnc in.txt").is_refusal("line 2 is not utf-8")
    assert table(run("lm score fast.nnc in.txt --encoding cp1252").lines)[:, 1].tolist() == [3, 2, 3]
    lines = run("lm score fast.nnc in.txt --on-error skip").lines
    assert (len(lines), lines[1]) == (3, "nan\t0\t0\tnan")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("lm filter fast.nnc corpus.txt", "give --max-perplexity"),
        ("lm filter fast.nnc corpus.txt --max-perplexity nan", "no perplexity lies"),
        ("lm filter fast.nnc corpus.txt --max-perplexity 9 --unnormalised", "--unnormalised"),
        ("lm score dense.nnc corpus.txt --unnormalised", "self-normalised"),
        ("lm score fast.nnc corpus.txt --field text", "no field 'text'"),
    ],
)
def test_a_mistake_gives_one_clear_line(run, command, cause):
    trained("dense").save("dense.nnc")
    assert run(command).is_refusal(cause)


def test_one_line_from_standard_input_is_scored_without_numba(run):
    run("lm score fast.nnc corpus.txt")  # Fills the cache of kernels.
    code = "import sys, nncore.cli; nncore.cli.main(sys.argv[1:]); sys.exit('numba' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code, "lm", "score", "fast.nnc", "-"],
        input="the cat",
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.split("\t")[1:3]) == (0, ["3", "0"])


@pytest.mark.usefixtures("run")
def test_a_closed_pipe_ends_the_command_quietly():
    save("in.txt", SENTENCES * 2000)
    command = [sys.executable, "-m", "nncore", "lm", "score", "fast.nnc", "in.txt"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.usefixtures("run")
def test_each_line_from_a_pipe_is_answered_before_the_next_is_sent():
    CountModel.estimate(SENTENCES).save("count.nnc")  # Its blocks are scored on threads, which read ahead.
    command = [sys.executable, "-m", "nncore", "lm", "score", "count.nnc", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for line, tokens in ((b"the cat\n", b"3"), (b"a\n", b"2")):
            process.stdin.write(line)
            assert select.select([process.stdout], [], [], 30)[0]
            assert process.stdout.readline().split()[1] == tokens
