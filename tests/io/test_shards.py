"""A folder of outputs: which are written, which are skipped on resuming, and who may write them."""

import os
import shutil
import time
from contextlib import chdir
from pathlib import Path

import pytest

import nncore
from nncore import ModelFileError, SettingError
from nncore.io.fields import Answer
from nncore.io.jobs import write_answers
from nncore.io.reading import read_batches
from nncore.io.shards import ShardFolder
from nncore.io.sources import sources_of
from tests.formats.test_stored_files import FOLDERS

SHARDS, NAMES = Path("shards"), ["a.jsonl", "b.jsonl", "deep/a.jsonl"]
CLOCK_TICK = 0.02
"""File times may be this coarse."""


@pytest.fixture
def annotate(tmp_path):
    with chdir(tmp_path):
        for name in NAMES:
            (SHARDS / name).parent.mkdir(parents=True, exist_ok=True)
            (SHARDS / name).write_text('{"text": "the cat"}\n')
        yield nncore.load(FOLDERS[0] / "count.nnc").annotate


def written():
    return sorted(path.relative_to("out").as_posix() for path in Path("out").rglob("*.jsonl"))


def test_parts_share_out_nested_shards_and_resuming_does_the_rest(annotate):
    assert annotate(SHARDS, "out", part=(0, 2)).shards == 2
    assert written() == NAMES[::2]
    counts = annotate(SHARDS, "out", resume=True)
    assert (counts.shards, counts.resumed, written()) == (1, 2, NAMES)
    assert annotate(SHARDS, "out").shards == 3


def test_resuming_with_other_options_is_refused_and_a_fresh_start_trusts_no_old_shard(annotate):
    annotate(SHARDS, "out")
    with pytest.raises(SettingError, match="other options"):
        annotate(SHARDS, "out", prefix="lm_", resume=True)
    annotate(SHARDS, "out", prefix="lm_", part=(0, 3))
    assert annotate(SHARDS, "out", prefix="lm_", resume=True).resumed == 1
    assert all("lm_log_prob" in Path("out", name).read_text() for name in NAMES)


def test_a_changed_shard_is_done_again_even_if_it_keeps_an_old_time(annotate):
    annotate(SHARDS, "out")
    time.sleep(CLOCK_TICK)
    (SHARDS / "b.jsonl").write_text('{"text": "a dog"}\n')
    os.utime(SHARDS / "b.jsonl", (0, 0))
    assert annotate(SHARDS, "out", resume=True).resumed == 2
    assert "a dog" in Path("out/b.jsonl").read_text()


def test_older_shards_that_are_moved_in_are_done_again(annotate):
    shutil.copytree(SHARDS, "older")
    Path("older/b.jsonl").write_text('{"text": "a dog"}\n')
    annotate(SHARDS, "out")
    SHARDS.rename("newer")
    Path("older").rename(SHARDS)
    annotate(SHARDS, "out", resume=True)
    assert "a dog" in Path("out/b.jsonl").read_text()


def test_a_shard_that_grew_while_it_was_read_and_an_edited_output_are_not_finished(annotate):
    def work(source):
        yield from map(Answer, read_batches(source))
        if source.path.name == "b.jsonl":
            source.path.write_text('{"text": "the cat"}\n' * 2)

    write_answers(work, SHARDS, "out")
    Path("out/a.jsonl").write_text("")
    assert write_answers(work, SHARDS, "out", resume=True).read == 3


def test_the_output_of_a_deleted_shard_is_pointed_out(annotate):
    annotate(SHARDS, "out")
    (SHARDS / "b.jsonl").unlink()
    with pytest.warns(nncore.NncoreWarning, match="out also holds b.jsonl"):
        annotate(SHARDS, "out", resume=True)


@pytest.mark.parametrize(
    ("data", "output", "options", "message"),
    [
        (SHARDS, "shards/out", {}, "would be read as part of"),
        ([SHARDS / "a.jsonl", SHARDS / "b.jsonl"], "shards", {}, "also an input"),
        ([SHARDS, SHARDS / "a.jsonl"], "out", {}, "given twice"),
        (SHARDS, "out.jsonl", {"resume": True}, "must be a folder"),
        (SHARDS, "out.jsonl", {"part": (0, 2)}, "must be a folder"),
        (SHARDS, "out", {"part": (2, 2)}, "part must be"),
    ],
)
def test_a_mistaken_output_is_refused_and_nothing_is_written(annotate, data, output, options, message):
    before = set(Path().rglob("*"))
    with pytest.raises(nncore.NncoreError, match=message):
        annotate(data, output, **options)
    assert set(Path().rglob("*")) == before


def test_a_second_run_is_refused_at_its_start_only_if_it_shares_an_output(annotate):
    sources = sources_of(SHARDS)
    with ShardFolder(Path("out"), sources, "another job").running(sources[2:], resume=False):
        for part in (0, 1), (2, 3):
            with pytest.raises(ModelFileError, match="another run is writing out"):
                annotate(SHARDS, "out", part=part)
        assert written() == []
        annotate(SHARDS / "b.jsonl", "out/")
    assert annotate(SHARDS, "out").shards == 3
