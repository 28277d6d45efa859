"""`classify filter` on lines, JSON Lines and Parquet, against a Python loop with fastText's `predict`.

    python -m tests.benchmarks.records MODEL TEXTS LABEL [--peer-model FASTTEXT_MODEL] [--megabytes 1000]

TEXTS has a text on each line, and is repeated to fill the files. The loop reads only the first `LOOP_BYTES`.
"""

import argparse
import json
import os
import re
import tempfile
import time
from itertools import count, cycle, islice
from pathlib import Path

import psutil

from tests.scale.processes import NNCORE

LOOP_BYTES = 30_000_000
GROUP_RECORDS = 100_000


def write_inputs(folder, texts, size):
    """The same records in each format, until the JSON Lines have `size` bytes. Returns how many they are."""
    import pyarrow
    import pyarrow.parquet

    records = ({"id": i, "url": f"https://example.org/{i}", "text": t} for i, t in zip(count(), cycle(texts)))
    schema, total = pyarrow.schema({"id": "int64", "url": "string", "text": "string"}), 0
    group_size = min(GROUP_RECORDS, size * len(texts) // sum(map(len, texts)) // 20)
    with (
        (folder / "in.txt").open("w") as lines,
        (folder / "in.jsonl").open("w") as objects,
        pyarrow.parquet.ParquetWriter(folder / "in.parquet", schema, use_dictionary=False) as table,
    ):
        while objects.tell() < size:
            group = list(islice(records, group_size))
            lines.writelines(f"{record['text']}\n" for record in group)
            objects.writelines(f"{json.dumps(record, ensure_ascii=False)}\n" for record in group)
            table.write_table(pyarrow.Table.from_pylist(group, schema))
            total += len(group)
    return total


def measured(*arguments):
    """The seconds that a command takes, and its peak private memory in MB over each half of that time."""
    started, sizes = time.perf_counter(), []
    with psutil.Popen([*NNCORE, *map(str, arguments)]) as process:
        while process.poll() is None:
            memory = process.memory_info()
            sizes.append((memory.rss - memory.shared) / 1e6)
            time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - started, max(sizes[: len(sizes) // 2]), max(sizes[len(sizes) // 2 :])


def loop_rate(model_path, folder, label):
    """Records a second, without the time to load the model."""
    import fasttext

    model, wanted = fasttext.load_model(str(model_path)), (f"__label__{label}",)
    with (folder / "in.jsonl").open() as source, (folder / "loop.jsonl").open("w") as output:
        started = time.perf_counter()
        lines = source.readlines(LOOP_BYTES)
        for line in lines:
            if tuple(model.predict(json.loads(line)["text"])[0]) == wanted:
                output.write(line)
    return len(lines) / (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("texts", type=Path)
    parser.add_argument("label")
    parser.add_argument("--peer-model", type=Path)
    parser.add_argument("--megabytes", type=int, default=1000)
    options = parser.parse_args()
    texts = [re.sub(r"__label__\S+ ?", "", line) for line in options.texts.read_text().splitlines()]
    with tempfile.TemporaryDirectory() as scratch:
        folder, rates = Path(scratch), {}
        records = write_inputs(folder, texts, options.megabytes * 1_000_000)
        os.sync()  # Or writing the inputs out would slow whichever run it fell in.
        command = "classify", "filter", options.model, "--keep", options.label, "--quiet"
        measured(*command, options.texts, "-o", folder / "warm.txt")  # This fills the kernel cache.
        loop = loop_rate(options.peer_model or options.model, folder, options.label)
        print(f"{records:,} records; the loop does {loop:,.0f} a second")
        for suffix in ("txt", "jsonl", "parquet"):
            seconds, early, late = measured(*command, folder / f"in.{suffix}", "-o", folder / f"out.{suffix}")
            rates[suffix] = rate = records / seconds
            ratios = f"{rate / loop:.1f} times the loop | {rate / rates['txt']:.0%} of lines"
            memory = f"{early:.0f} MB, then {late:.0f} MB"
            print(f"| {suffix} | {seconds:.1f} s | {rate:,.0f} a second | {ratios} | {memory} |")


if __name__ == "__main__":
    main()
