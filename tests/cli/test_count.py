import json
import os
from pathlib import Path

import pytest

import nncore
from nncore.cli import main
from tests.lm.count.models import HELD_OUT, TRAIN, model_of


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NNCORE_BACKEND", "numpy")
    Path("train.txt").write_text("\n".join(TRAIN))
    Path("valid.txt").write_text("\n".join([*HELD_OUT, ""]))
    model_of("document").save("neural")
    model_of("count").save("count")

    def run(command, status=0):
        assert main(command.split()) == status
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("name", ["model", "model.arpa", "model.arpa.gz"])
def test_a_count_model_works_with_the_other_commands(run, name):
    assert "order 3" in run(f"lm count train.txt -o {name} --order 3 --prune 0,0,1").err
    model = nncore.CountModel.estimate(TRAIN, order=3, prune=(0, 0, 1))
    evaluation = json.loads(run(f"lm eval {name} valid.txt --json").out)
    assert evaluation["perplexity"] == pytest.approx(model.evaluate(HELD_OUT).perplexity)
    scores = [float(line.split()[0]) for line in run(f"lm score {name} valid.txt").out.splitlines()]
    assert scores == pytest.approx(model.log_probs(HELD_OUT), abs=1e-3)
    assert run(f"lm next {name} w1 -k 1").out.split()[0] == model.next_words("w1")[0].word
    assert run(f"lm generate {name} --seed 3").out == model.generate(seed=3) + "\n"
    assert json.loads(run(f"info {name} --json").out)["ngrams"] == model.trie.sizes


def test_convert_goes_both_ways(run):
    assert "does not record the tokenizer" in run("lm count train.txt -o a.arpa --tokenizer chars -q").err
    run("lm convert a.arpa -o model --tokenizer chars")
    assert nncore.load("model").tokenizer.kind == "chars"
    run("lm convert model -o b.arpa")
    assert Path("a.arpa").read_bytes() == Path("b.arpa").read_bytes()


def test_convert_reads_arpa_from_a_pipe(run, monkeypatch):
    nncore.CountModel.estimate(["a b"], order=2).save("a.arpa")
    source, sink = os.pipe()
    with os.fdopen(sink, "wb") as pipe:
        pipe.write(Path("a.arpa").read_bytes())
    with os.fdopen(source) as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        run("lm convert - -o b.arpa")
    assert Path("a.arpa").read_bytes() == Path("b.arpa").read_bytes()


def test_a_model_that_knows_the_first_line_of_arpa_is_not_taken_for_it(run):
    nncore.CountModel.estimate(["it begins with \\data\\", "it"]).save("model")
    run("lm convert model -o a.arpa")
    assert "\\data\\" in nncore.load("a.arpa").vocabulary


def test_mix_fits_the_weights_or_takes_them(run):
    run("lm count train.txt -o a.arpa --like neural")
    assert "validation perplexity" in run("lm mix neural a.arpa --valid valid.txt --document -o mixed").err
    mixed = nncore.load("mixed")
    assert mixed.vocabulary.words == model_of("document").vocabulary.words
    evaluation = json.loads(run("lm eval mixed valid.txt --document --json").out)
    assert evaluation["perplexity"] == pytest.approx(mixed.validation_perplexity)
    run("lm mix neural count --weights 3,1 -o mixed")
    assert json.loads(run("info mixed --json").out)["weights"] == [0.75, 0.25]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("lm count train.txt -o train.txt", "also an input"),
        ("lm count missing.txt -o model", "cannot read missing.txt"),
        ("lm convert neural -o a.arpa", "holds a neural-lm, not a count model"),
        ("lm convert count -o a.arpa --lowercase", "tokenizer of its own"),
        ("lm mix neural count -o mixed", "either --valid"),
        ("lm mix neural count -o mixed --weights half", "numbers separated by commas"),
        ("lm mix neural count -o a.arpa --weights 1,1", "cannot be written as ARPA"),
        ("lm mix neural count -o count --weights 1,1", "also an input"),
    ],
)
def test_a_mistake_gives_one_line(run, command, message):
    [line] = run(command, status=1).err.splitlines()
    assert message in line
