"""Seeded corruptions of every kind of model file. Each must be refused, without a large allocation."""

import random
import tracemalloc
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

import nncore
from nncore.io import model_file
from tests.formats.test_stored_files import FOLDERS

pytestmark = pytest.mark.usefixtures("on_numpy")

SIZES = {"hidden_size", "embedding_size", "context", "skip_layers", "order", "feature_count", "width"}


def leaves(value):
    """Each number, string, boolean and null of a header, as (its container, its key)."""
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(member) if isinstance(member, dict | list) else [(value, key)]


def truncate(path, draw):
    path.write_bytes(path.read_bytes()[: draw.randrange(path.stat().st_size)])


def flip_a_bit(path, draw):
    data = bytearray(path.read_bytes())
    data[draw.randrange(len(data))] ^= 1 << draw.randrange(8)
    path.write_bytes(data)


def spoil_a_setting(path, draw):
    contents = model_file.read(path)
    container, key = draw.choice(list(leaves(contents.header)))
    container[key] = draw.choice([{"a": 1}, [[]]])
    model_file.write(contents, path)


def inflate_a_size(path, draw):
    contents, size = model_file.read(path), draw.choice([61, 1000, 60_000, 10**12])
    for container, key in leaves(contents.header):
        if key in SIZES:
            container[key] = size
    if (
        contents.kind == "fasttext-classifier"
    ):  # Its sizes are inside its one array, which ends with a matrix.
        contents.arrays.update({name: array[:-4] for name, array in contents.arrays.items()})
    if "hidden" in contents.header.get("settings", ()):
        contents.header["settings"]["hidden"] = [size]
    model_file.write(contents, path)


@pytest.mark.parametrize("corrupt", [truncate, flip_a_bit, spoil_a_setting, inflate_a_size])
def test_200_corruptions_are_refused(corrupt, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    originals, path = sorted(FOLDERS[-1].glob("*.nnc")), tmp_path / "model.nnc"
    for original in originals:
        nncore.load(original)
    accepted = []
    for seed in range(200):
        original = originals[seed % len(originals)]
        path.write_bytes(original.read_bytes())
        corrupt(path, random.Random(seed))
        tracemalloc.start()
        try:
            nncore.load(path)
            accepted.append((original.name, seed))
        except nncore.ModelFileError as error:
            assert path.name in str(error)  # noqa: PT017
        finally:
            _, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
        assert peak < 20e6, (original.name, seed)
    assert accepted == []


@pytest.mark.parametrize("original", sorted(FOLDERS[-1].glob("*.nnc")), ids=lambda path: path.stem)
def test_any_array_that_is_missing_reshaped_or_retyped_is_refused(original, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    contents, path, accepted = model_file.read(original), tmp_path / "model.nnc", []
    for name, array in contents.arrays.items():
        others = {other: value for other, value in contents.arrays.items() if other != name}
        changes = {"missing": None, "axis": array[None], "empty": array[:0], "int16": array.astype(np.int16)}
        for change, changed in changes.items() if array.size else ():
            arrays = others if changed is None else {**others, name: changed}
            model_file.write(replace(contents, arrays=arrays), path)
            with suppress(nncore.ModelFileError):
                nncore.load(path)
                accepted.append((name, change))
    assert accepted == []
