import gzip
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import nncore
from nncore.text.vectors import read_vectors
from tests.cli import lm_commands
from tests.lm.tiny import CORPUS, train, trained

run = lm_commands.run

SMALL = (
    "--preset lecture --context 3 --hidden-size 16 --batch-size 64 --epochs 100 --max-steps 60 "
    "--learning-rate 0.03 --dropout 0"
)


def test_the_command_trains_the_model_that_python_does(run):
    result = run(f"lm train corpus.txt -o new.nnc --embedding-size 8 {SMALL}")
    assert (result.status, result.lines) == (0, [])
    assert "wrote new.nnc" in result.message
    [evaluation] = run("lm eval new.nnc corpus.txt --json").lines
    assert json.loads(evaluation) == asdict(trained("dense").evaluate(CORPUS))


def test_training_takes_records_a_vocabulary_and_vectors_and_gives_the_vectors_back(run):
    Path("web.txt").write_text("".join(json.dumps({"body": f"{line}\n{line}"}) + "\n" for line in CORPUS))
    Path("words.txt").write_text("cat\ndog\nthe\n")
    Path("start.vec").write_text("2 3\ncat 1 0 0.5\ndog 1 0 0.25\n")
    options = "--field body --document --vocabulary words.txt --vectors start.vec --freeze-embeddings"
    assert (
        "2 words started from start.vec"
        in run(f"lm train web.txt -o new.nnc {options} {SMALL} --max-steps 5").message
    )
    assert nncore.load("new.nnc").reach == 3

    exported = run("vectors export new.nnc").lines
    assert [exported[0], *exported[3:5]] == ["5 3", "cat 1 0 0.5", "dog 1 0 0.25"]
    assert run("vectors export new.nnc --binary -o out.bin").status == 0
    assert np.array_equal(read_vectors(Path("out.bin")).matrix, nncore.load("new.nnc").word_vectors().matrix)
    assert run("vectors nearest new.nnc cat -k 1").lines == ["dog\t0.9762"]


def test_training_goes_on_from_a_model(run):
    assert run("lm train corpus.txt -o new.nnc --start-from fast.nnc --max-steps 1 -q") == (0, [], "")
    assert nncore.load("new.nnc").settings.hidden_size == 16


@pytest.mark.slow
def test_training_draws_its_learning_curve(run):
    assert run(f"lm train corpus.txt --valid corpus.txt -o new.nnc --plot curve.svg {SMALL}").status == 0
    assert "validation" in Path("curve.svg").read_text().lower()


def test_next_and_generate_agree_with_python(run):
    model = trained("fast")
    printed = [line.split("\t") for line in run("lm next fast.nnc -k 3", "the cat").lines]
    assert [(word, pytest.approx(float(chance), rel=1e-5)) for word, chance in printed] == model.next_words(
        "the cat", 3
    )
    lines = run("lm generate fast.nnc --prompt two --seed 4 --top-k 3 -n 2").lines
    assert (len(lines), lines[0]) == (2, model.generate("two", seed=4, top_k=3))


def test_words_cannot_steer_the_terminal(run):
    train(["a \x1b[2J"] * 9, max_steps=20).save("odd.nnc")
    for command in ("lm next odd.nnc a", "lm generate odd.nnc --temperature 0", "vectors nearest odd.nnc a"):
        assert r"\x1b[2J" in " ".join(run(command).lines)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("lm train missing.txt -o fast.nnc", "cannot read missing.txt"),
        ("lm train empty.txt -o fast.nnc", "empty.txt has no words"),
        ("lm train corpus.txt -o fast.nnc --valid missing.txt", "cannot read missing.txt"),
        ("lm train corpus.txt -o fast.nnc --vectors corpus.txt", "corpus.txt, line 1"),
        ("lm train corpus.txt -o fast.nnc --vocabulary corpus.txt", "corpus.txt, line 1"),
        ("lm train corpus.txt -o fast.nnc --dropout 2", "dropout must be below 1"),
        ("lm train corpus.txt -o fast.nnc --epochs many", "--epochs"),
        ("lm train corpus.txt -o fast.nnc --backend abacus", "no such backend"),
        ("lm train corpus.txt -o fast.nnc --optimiser sgd --learning-rate 1e9 -q", "learning rate below"),
        ("lm train corpus.txt -o fast.nnc --start-from fast.nnc", "also an input"),
        ("lm train corpus.txt -o corpus.txt", "also an input"),
        ("lm train corpus.txt -o missing/new.nnc", "cannot write"),
        ("lm eval corpus.txt corpus.txt", "not an nncore model"),
        ("lm eval fast.nnc empty.txt", "no lines"),
        ("lm eval fast.nnc corpus.txt --document", "leave out --document"),
        ("lm generate fast.nnc --temperature -1", "temperature must be"),
        ("vectors export fast.nnc -o fast.nnc", "also an input"),
        ("vectors export one-hot.nnc -o fast.nnc", "no word vectors"),
        ("vectors nearest fast.nnc zebra", "no vector for 'zebra'"),
    ],
)
def test_a_mistake_gives_one_clear_line_and_harms_no_file(run, command, cause):
    Path("empty.txt").touch()
    trained("one-hot").save("one-hot.nnc")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(command)
    assert result.is_refusal(cause), result
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_output_is_what_its_name_says(run):
    assert run("lm train corpus.txt -o model.arpa").is_refusal("cannot be written as ARPA")
    run("lm count corpus.txt -o count.ARPA")
    assert Path("count.ARPA").read_text().startswith("\\data\\")
    run("vectors export fast.nnc -o words.vec.gz")
    unpacked = gzip.decompress(Path("words.vec.gz").read_bytes()).decode()
    assert unpacked.splitlines() == run("vectors export fast.nnc").lines
