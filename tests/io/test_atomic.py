"""No output replaces an input, a file of another kind, or a file that another run is writing."""

import errno
import gzip
import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

import nncore
from nncore import ModelFileError
from nncore.cli import main
from nncore.io import model_file
from nncore.io.atomic import refuse_inputs, reserved
from nncore.io.kinds import FileKind
from nncore.io.writing import writing
from nncore.text.vectors import Vectors, write_vectors
from tests.formats.test_stored_files import FOLDERS

TEXT = FileKind.TEXT


def vectors(binary, word="cat"):
    matrix = np.random.default_rng(0).normal(size=(2, 12)).astype(np.float32)
    write_vectors(Vectors([word, "dog"], matrix), file := io.BytesIO(), binary)
    return file.getvalue()


SAMPLES = [
    (FileKind.ARPA, b"made by a toolkit\r\n\r\n\\data\\\r\nngram 1=3\r\n"),
    (FileKind.VECTORS, vectors(binary=True)),
    (FileKind.VECTORS, vectors(binary=False)),
    (FileKind.VECTORS, vectors(binary=False, word="0")),
    (FileKind.VECTORS, vectors(binary=False).partition(b"\n")[2]),
    (FileKind.PLOT, b'<?xml version="1.0"?>\n<!DOCTYPE svg PUBLIC'),
    (FileKind.PARQUET, b"PAR1\x15\x04"),
    (TEXT, b"text,label\ncaf\xe9,1\n"),
    (TEXT, b"1 2\n3 4\n"),
    (TEXT, b"-12.5000\t4\t0\t22.7599\n"),
    (FileKind.UNKNOWN, b"PK\3\4\x14\0"),
]


@pytest.fixture(autouse=True)
def folder(tmp_path):
    with chdir(tmp_path):
        Path("in.txt").write_text("the cat sat\n" * 20)
        yield


def write(path, kind=TEXT):
    with writing(path, kind) as file:
        file.write(b"new")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("held", "content"), SAMPLES, ids=lambda value: getattr(value, "name", ""))
def test_a_file_is_replaced_only_by_its_own_kind(held, content, pack):
    (path := Path("old")).write_bytes(pack(content))
    for kind in set(FileKind) - {held}:
        with pytest.raises(ModelFileError, match=f"holds {held.value}"):
            write(path, kind)
    assert path.read_bytes().startswith(pack(content)[:2])
    write(path, held)
    assert path.read_bytes() == b"new"


@pytest.mark.parametrize(("name", "content"), [("empty", b""), ("damaged.nnc", b"\0\0\0")])
def test_an_empty_file_or_a_damaged_output_is_replaced(name, content):
    Path(name).write_bytes(content)
    write(name, FileKind.MODEL)


def test_a_model_is_replaced_only_by_one_for_the_same_job():
    def save(kind):
        model_file.write(model_file.Contents(kind, {}, {}), "model.nnc")

    save("text-classifier")
    for kind in "neural-lm", "tagger", "checkpoint":
        with pytest.raises(ModelFileError, match="holds a classifier"):
            save(kind)
    with pytest.raises(ModelFileError, match="holds a classifier, and would be replaced by text"):
        write("model.nnc")
    save("fasttext-classifier")
    Path("model.nnc").write_bytes(Path("model.nnc").read_bytes()[:-20])
    save("count-lm")
    save("neural-lm")
    assert model_file.read("model.nnc").kind == "neural-lm"


def test_a_hopeless_output_path_is_found_beforehand():
    Path("soft").symlink_to("in.txt")
    Path("hard").hardlink_to("in.txt")
    for output, message in [
        *((name, "also an input") for name in ("in.txt", "soft", "hard")),
        (".", "ordinary file"),
        ("missing/out", "No such file"),
    ]:
        with pytest.raises(ModelFileError, match=message), reserved(output, TEXT, [None, "in.txt"]):
            pass


@pytest.mark.parametrize(("stream", "output", "source"), [(0, "in.txt", "-"), (1, "-", "in.txt")])
def test_a_redirected_stream_is_its_file(stream, output, source):
    usual = os.dup(stream)
    try:
        with Path("in.txt").open("r+") as file:
            os.dup2(file.fileno(), stream)
        with pytest.raises(ModelFileError, match="also an input"):
            refuse_inputs([output], [source])
    finally:
        os.dup2(usual, stream)
        os.close(usual)


@pytest.mark.parametrize(
    "command",
    [
        "lm train missing.txt -o in.txt",
        "lm train missing.txt -o model.nnc --plot other.png",
        "classify train missing.txt -o other.nnc",
        "tag train missing.txt -o other.nnc",
        "lm count missing.txt -o in.txt",
        "lm convert missing.nnc -o other.arpa",
        "lm mix missing.nnc missing.nnc --weights 1,1 -o in.txt",
        "classify train missing.txt -o in.txt",
        "classify eval missing.nnc missing.txt --plot other.png",
        f"vectors export {FOLDERS[0] / 'neural.nnc'} -o other.nnc",
    ],
)
def test_every_command_refuses_before_it_works(command, capsys):
    for name in ("other.nnc", "other.png", "other.arpa"):
        Path(name).write_bytes((FOLDERS[0] / "neural.nnc").read_bytes())
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(command.split()) == 1
    assert "would be replaced" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_python_calls_spare_other_files():
    model = nncore.load(FOLDERS[0] / "count.nnc")
    for save in (
        model.save,
        model.save_arpa,
        lambda path: nncore.training.job(path, resume=True).__enter__(),
    ):
        with pytest.raises(ModelFileError, match=r"in\.txt holds text"):
            save("in.txt")


def test_a_reservation_admits_only_its_own_thread():
    Path("link").symlink_to("out")
    with ThreadPoolExecutor(1) as other:
        with reserved("out", TEXT):
            write("out")
            with pytest.raises(ModelFileError, match="another run is writing link"):
                other.submit(write, "link").result()
        other.submit(write, "link").result()


HOLDER = """
from nncore.io.kinds import FileKind
from nncore.io.writing import writing
with writing("model.nnc", FileKind.MODEL):
    input("held\\n")
"""


def test_a_second_run_is_refused_until_the_first_is_killed(capsys):
    with subprocess.Popen(
        [sys.executable, "-c", HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as first:
        assert first.stdout.readline().strip() == b"held"
        assert main(["lm", "train", "missing.txt", "-o", "model.nnc"]) == 1
        first.kill()
    assert "another run is writing model.nnc;" in capsys.readouterr().err
    write("model.nnc", FileKind.MODEL)
    assert {path.name for path in Path().iterdir()} == {"in.txt", "model.nnc"}


def test_a_drive_without_locks_can_be_written_to(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    write("out")
    assert Path("out").read_bytes() == b"new"
