import json
from pathlib import Path

import pytest

from tests.cli import lm_commands
from tests.lm.filtering.prose import CLEAN, OTHERS, counted

run = lm_commands.run


def save(name, texts):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(f"{json.dumps({'text': text})}\n" for text in texts), encoding="utf-8")


def test_raw_shards_are_filtered_with_no_options(run):
    save("clean.jsonl", CLEAN)
    save("web/a.jsonl", [OTHERS[0], "", "spam spam spam spam"])
    save("web/b.jsonl", [OTHERS[1]])
    said = run("lm count clean.jsonl -o lm.nnc --order 3").message
    assert "tokenizer: words, as" in said
    median = json.loads(run("info lm.nnc --json").lines[0])["held_out"]["perplexity"]["50%"]
    assert f"50% {median:,.1f}" in said
    assert "kept 2, dropped 2 (1 empty, 1 repetitive)" in run("lm filter lm.nnc web -o kept/").message
    assert [json.loads(Path(f"kept/{name}.jsonl").read_text())["text"] for name in "ab"] == OTHERS[:2]


def test_training_says_which_tokenizer_it_chose_unless_it_was_told(run):
    save("chinese.jsonl", ["今天天气很好，我们去公园散步。"])
    assert "tokenizer: chars, as" in run("lm train chinese.jsonl -o lm.nnc --max-steps 1").message
    assert "tokenizer:" not in run("lm count chinese.jsonl -o lm.nnc --tokenizer chars").message


def test_arpa_stays_on_white_space_and_takes_valid(run):
    save("clean.jsonl", CLEAN)
    save("valid.jsonl", OTHERS)
    assert "ARPA records no tokenizer" in run("lm count clean.jsonl -o lm.arpa --order 2 --quiet").message
    assert f"\t{CLEAN[0].split()[-1]}\t" in Path("lm.arpa").read_text()
    assert run("lm count corpus.txt -o tokenised.arpa --quiet").message == ""
    assert run("lm filter lm.arpa valid.jsonl").is_refusal("--valid")
    assert len(run("lm filter lm.arpa valid.jsonl --valid valid.jsonl --keep-fraction 0.5").lines) == 150
    assert run("lm filter lm.arpa clean.jsonl --valid valid.jsonl -o valid.jsonl").is_refusal("input")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("holdout", "labels"), [(0.05, ["kept: ", "empty: 1", "bound at"]), (0, ["records: 301"])]
)
def test_eval_draws_the_perplexities(run, holdout, labels):
    counted(holdout=holdout).save("lm.nnc")
    save("web.jsonl", [*OTHERS, ""])
    assert run("lm eval lm.nnc web.jsonl --plot web.svg") == run("lm eval lm.nnc web.jsonl")
    assert all(label in Path("web.svg").read_text() for label in labels)
