"""A job over shards gives the same files whether it is unbroken, killed and resumed, or run on two ranks."""

import csv
import gzip
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from nncore.cli import main
from tests.scale.processes import NNCORE
from tests.scale.test_mpi import MPIEXEC, TWO_RANKS

pytestmark = [pytest.mark.slow, pytest.mark.skipif(MPIEXEC is None, reason="there is no mpiexec")]

SHARDS = 20
KILLED_IN_SHARD_8 = """
import itertools, os, signal, nncore.cli
from nncore.io.outputs import Output

shards, finish = itertools.count(1), Output.finish

def finish_or_die(*arguments):
    if next(shards) == 8:
        os.kill(os.getpid(), signal.SIGKILL)
    finish(*arguments)

Output.finish = finish_or_die
nncore.cli.main()
"""


def write_shards(lines):
    import pyarrow.parquet

    Path("shards").mkdir()
    for number in range(SHARDS):
        records = [{"id": row, "text": text} for row, text in enumerate(lines[number::SHARDS])]
        path = Path(f"shards/{number:02}.{['jsonl', 'jsonl.gz', 'csv', 'parquet'][number % 4]}")
        if path.suffix == ".parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
            continue
        with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="") as file:
            if path.suffix == ".csv":
                csv.writer(file).writerows([records[0], *(record.values() for record in records)])
            else:
                file.writelines(f"{json.dumps(record)}\n" for record in records)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("classify filter classifier.nnc shards --keep 0,2 --annotate", range(500, 700)),
        ("lm score neural.nnc shards", [900]),
        ("lm select count.nnc neural.nnc shards --keep 300", [300]),
    ],
)
def test_every_way_to_run_gives_the_same_files(command, kept, files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_shards(Path("text.txt").read_text().splitlines())
    assert main([*files["classify"], "-q", "-o", "classifier.nnc"]) == 0
    assert main([*files["lm"], "--max-steps", "20", "-q", "-o", "neural.nnc"]) == 0
    assert main(["lm", "count", "text.txt", "--order", "2", "-q", "-o", "count.nnc"]) == 0
    command = [*command.split(), "--resume", "-o"]

    assert main([*command, "unbroken"]) == 0
    summary = capsys.readouterr().err.splitlines()[-1]
    assert int(summary.removeprefix("read 900, kept ").partition(",")[0]) in kept
    assert len(list(Path("unbroken").glob("[0-9]*"))) == SHARDS

    ranks = subprocess.run([*TWO_RANKS, *command, "ranks"], capture_output=True, text=True, timeout=100)
    assert ranks.stderr.splitlines()[-1] == summary
    assert contents("ranks") == contents("unbroken")

    for folder, resuming in ("resumed", NNCORE), ("resumed-on-ranks", TWO_RANKS):
        assert subprocess.call([sys.executable, "-c", KILLED_IN_SHARD_8, *command, folder]) == -signal.SIGKILL
        again = subprocess.run([*resuming, *command, folder], capture_output=True, text=True, timeout=100)
        assert f"7 of {SHARDS} shards were finished before" in again.stderr
        assert contents(folder) == contents("unbroken")
