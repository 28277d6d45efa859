import os
import pickle
import stat
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

import nncore
from nncore import ModelFileError
from nncore.io import model_file
from nncore.io.kinds import kind_of_model
from nncore.io.model_file import Contents
from nncore.io.writing import writing

pytestmark = pytest.mark.usefixtures("on_numpy")

SMALL = Contents("test", {"answer": 42}, {"matrix": np.arange(6.0).reshape(2, 3).T, "empty": np.zeros(0)})


@pytest.fixture
def path(tmp_path):
    model_file.write(SMALL, tmp_path / "model.nnc")
    return tmp_path / "model.nnc"


@pytest.fixture
def model():
    return nncore.LanguageModel.train(["a b c", "b c"], max_steps=2, embedding_size=3, hidden_size=4)


def test_contents_come_back_whatever_their_layout(path):
    contents = model_file.read(path)
    assert (contents.kind, contents.header) == (SMALL.kind, SMALL.header)
    np.testing.assert_equal(contents.arrays, SMALL.arrays)


def test_every_truncation_and_every_flipped_byte_is_refused(path):
    whole = path.read_bytes()
    for place in range(len(whole)):
        flipped = whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        for damaged in (whole[:place], flipped):
            path.write_bytes(damaged)
            with pytest.raises(ModelFileError, match=path.name):
                model_file.read(path)


def test_another_programs_safetensors_file_is_not_a_model(path):
    safetensors.numpy.save_file({"weight": np.zeros(3)}, path)
    with pytest.raises(ModelFileError, match="not an nncore model"):
        nncore.load(path)


def test_a_newer_format_says_so(path, monkeypatch):
    monkeypatch.setattr(model_file, "FORMAT_VERSION", 0)
    with pytest.raises(ModelFileError, match="upgrade nncore"):
        model_file.read(path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    with pytest.raises(ModelFileError, match="NaN"):
        model_file.write(replace(SMALL, arrays={"weight": np.array([np.nan])}), path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ModelFileError, match="No space left"):
        model_file.write(replace(SMALL, header={}), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_rewriting_keeps_links_and_permissions(path):
    link = path.with_name("link.nnc")
    link.symlink_to(path)
    path.chmod(0o640)
    model_file.write(replace(SMALL, header={}), link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert model_file.read(path).header == {}


@pytest.mark.parametrize(
    "change", [{"hidden_size": 65_536}, {"hidden_size": "4"}, {"skip_layers": 64}, {"colour": "red"}]
)
def test_wrong_settings_under_a_valid_checksum_are_refused(model, path, change):
    contents = model.contents()
    contents.header["settings"].update(change)
    path.unlink()
    model_file.write(contents, path)
    with pytest.raises(ModelFileError, match="does not hold a valid model"):
        nncore.load(path)


def test_a_model_pickles_by_value(model):
    assert pickle.loads(pickle.dumps(model)).log_prob("a c d") == model.log_prob("a c d")


def test_a_new_file_follows_the_umask(tmp_path):
    usual = os.umask(0o027)
    try:
        model_file.write(SMALL, tmp_path / "new.nnc")
    finally:
        os.umask(usual)
    assert stat.S_IMODE((tmp_path / "new.nnc").stat().st_mode) == 0o640


def test_the_draft_of_a_private_file_is_private(path):
    path.chmod(0o600)
    with writing(path, kind_of_model(model_file.read(path).kind)) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600


def test_a_drive_without_permissions_can_be_written_to(path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(type(path), "chmod", refuse)
    model_file.write(replace(SMALL, header={}), path)
    assert model_file.read(path).header == {}


def test_a_read_only_file_is_not_replaced(path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # The superuser may write to any file.
    with pytest.raises(ModelFileError, match="read-only"):
        model_file.write(SMALL, path)


def test_writing_holds_no_copy_and_checks_every_number(path):
    large = np.zeros(8 * model_file.CHECKED_AT_ONCE + 1)
    tracemalloc.start()
    model_file.write(replace(SMALL, arrays={"large": large}), path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.nbytes / 10
    large[-1] = np.inf
    with pytest.raises(ModelFileError, match="infinity"):
        model_file.write(replace(SMALL, arrays={"large": large}), path)


def test_a_name_that_is_not_utf_8_works(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.nnc")
    model_file.write(SMALL, path)
    assert model_file.read(path).header == SMALL.header


def test_a_pipe_is_refused_without_waiting_for_it(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ModelFileError, match="ordinary file"):
        model_file.read(tmp_path / "pipe")


def test_the_weights_of_a_net_are_told_from_a_model(model, path):
    nncore.nn.Dense(1, 1).save(path)
    with pytest.raises(ModelFileError, match="build that net"):
        nncore.load(path)
    path.unlink()
    model.save(path)
    with pytest.raises(ModelFileError, match="holds a neural-lm"):
        nncore.nn.Dense(1, 1).load(path)
