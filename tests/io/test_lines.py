import io
import os
import shutil
import sys
import threading

import pytest
from hypothesis import given, strategies
from xopen import xopen

from nncore import InputError
from nncore.io import lines as reading
from nncore.io.lines import decoded_chunks, lines_of, read_lines, split_lines
from nncore.io.reading import ReadSettings, read_batches
from tests.text.strategies import quick

LINES = ["café au lait", "", "one\u2028line\x0cstill", "last"]
CLEAN = "".join(f"{line}\n" for line in LINES)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "text.txt"


@pytest.mark.parametrize(
    "saved",
    [CLEAN, "\ufeff" + CLEAN, CLEAN[:-1], CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", "\r")],
    ids=["clean", "byte-order mark", "no final newline", "CRLF", "CR"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(path, saved):
    path.write_bytes(saved.encode())
    assert list(read_lines(path)) == LINES


@pytest.mark.parametrize("suffix", [".txt", ".gz", ".bz2", ".xz", ".zst"])
def test_compressed_files_are_known_by_their_content(tmp_path, monkeypatch, suffix):
    with xopen(tmp_path / f"text{suffix}", "wb", threads=0) as file:
        file.write(CLEAN.encode())
    path = (tmp_path / f"text{suffix}").rename(tmp_path / "unnamed")
    assert list(read_lines(path)) == LINES
    with path.open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert list(read_lines(type(path)("-"))) == LINES


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_a_cut_compressed_file_is_an_error(tmp_path, suffix):
    path = tmp_path / f"text{suffix}"
    with xopen(path, "wb", threads=0) as file:
        file.write(CLEAN.encode() * 50)
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(InputError, match="cannot read"):
        list(read_lines(path))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_must_be_named(path, encoding):
    path.write_bytes("tea\ncafé\n".encode(encoding))
    assert list(read_lines(path, encoding)) == ["tea", "café"]
    with pytest.raises(InputError, match="--encoding"):
        list(read_lines(path))


def test_an_undecodable_line_is_named_or_skipped(path, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_CHARACTERS", 8)
    path.write_bytes(b"good\n" * 6 + b"b\xe4d\ngood\n")
    with pytest.raises(InputError, match="line 7 is not utf-8"):
        list(read_lines(path))
    errors = []
    blocks = list(read_batches(path, ReadSettings(on_error=errors.append)))
    assert [line for block in blocks for line in block.lines] == ["good"] * 6 + ["", "good"]
    assert [block.numbers[index] for block in blocks for index in block.skipped] == [7]
    assert len(errors) == 1


@pytest.mark.parametrize("ending", ["", "\n"])
def test_a_line_past_the_limit_is_refused(path, monkeypatch, ending):
    monkeypatch.setattr(reading, "BLOCK_CHARACTERS", 8)
    monkeypatch.setattr(reading, "MAX_LINE_CHARACTERS", 20)
    path.write_text("a\n" + "x" * 20 + ending)
    assert len(list(read_lines(path))) == 2
    path.write_text("a\n" + "x" * 21 + ending)
    with pytest.raises(InputError, match=r"line 2: longer than 20.*fold -s"):
        list(read_lines(path))


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_is_refused_as_one(path, tmp_path_factory, kind):
    path.write_text(CLEAN * 2000)
    archive = shutil.make_archive(tmp_path_factory.mktemp("packed") / "text", kind, path.parent)
    with pytest.raises(InputError, match="archive; unpack it"):
        list(read_lines(type(path)(archive)))


@pytest.mark.parametrize("size", [1, 16, 1000])
def test_a_pipe_gives_its_whole_lines_without_waiting_for_more(monkeypatch, size):
    monkeypatch.setattr(reading, "BLOCK_CHARACTERS", size)
    source, sink = os.pipe()
    giving_up = threading.Timer(10, os.close, [sink])
    giving_up.start()
    with os.fdopen(source, "rb") as pipe:
        blocks = lines_of(decoded_chunks(pipe, "pipe", "utf-8", promptly=True), "pipe", "utf-8", None)
        for sent, expected in ((CLEAN.encode() + b"caf\xc3", LINES), (b"\xa9\r\n", ["café"])):
            os.write(sink, sent)
            found = []
            for block in blocks:
                found += block.texts
                if block.before_pause:
                    break
            assert found == expected
        giving_up.cancel()
        os.close(sink)
        assert not list(blocks)


def test_mistakes_name_their_cause(path):
    with pytest.raises(InputError, match="No such file"):
        list(read_lines(path))
    path.touch()
    with pytest.raises(InputError, match="no text encoding called 'base64'"):
        list(read_lines(path, "base64"))
    with pytest.raises(TypeError, match=r"Path\(name\)"):
        read_lines("text.txt")
    with pytest.raises(TypeError, match="not bytes"):
        list(read_lines([b"line"]))


@quick
@given(strategies.lists(strategies.text("a é猫\x85", max_size=9)), strategies.integers(1, 12))
def test_lines_do_not_depend_on_where_blocks_end(lines, size):
    file = io.BytesIO("".join(f"{line}\r\n" for line in lines).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "BLOCK_CHARACTERS", size)
        blocks = list(split_lines(file, "text", "utf-8"))
    assert [pair for block in blocks for pair in enumerate(block.texts, block.first_number)] == list(
        enumerate(lines, 1)
    )
