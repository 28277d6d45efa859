"""The one way out: runs a command's work over each source, and writes its answers."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, is_dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import xxhash

from nncore.errors import SettingError, warn
from nncore.io.atomic import PathLike, refuse_inputs
from nncore.io.fields import Answer, Field
from nncore.io.frames import named_index
from nncore.io.model_file import Contents
from nncore.io.names import listed
from nncore.io.outputs import Output, Style, file_output, format_of_output, format_of_shard, print_text
from nncore.io.shards import ShardFolder, is_folder
from nncore.io.sources import Data, Source, sources_of

Work: TypeAlias = Callable[[Source], Iterable[Answer]]


@dataclass
class Counts:
    """What a job did with the records that it read: each was kept, dropped, or skipped as bad."""

    read: int = 0
    kept: int = 0
    skipped: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    """How many for each reason, where the command gives reasons."""
    shards: int = 0
    """How many sources it has finished."""
    resumed: int = 0
    """How many sources it did not read, since an earlier run had finished them."""

    def __add__(self, other: Self) -> Self:
        return type(self)(**{name: count + getattr(other, name) for name, count in vars(self).items()})

    def add(self, answer: Answer) -> None:
        batch, (read, skipped) = answer.batch, answer.tally()
        self.read, self.skipped = self.read + read, self.skipped + skipped
        self.kept += len(batch) - len(batch.skipped) if answer.kept is None else len(answer.kept)
        self.dropped.update(answer.dropped)


def write_answers(
    work: Work,
    data: Data,
    output: PathLike | None = None,
    fields: Sequence[Field] = (),
    *,
    as_json: bool = False,
    printed_as: str | None = None,
    resume: bool = False,
    part: tuple[int, int] = (0, 1),
    inputs: Iterable[PathLike] = (),
    identity: Callable[[], str] = str,
    progress: Callable[[Counts, int], None] | None = None,
    emit: Callable[[str], None] = print_text,
) -> Counts:
    """Write the answers for `data` to a file, to a folder of shards, or with no `output` through `emit`.

    In a folder, `resume` skips the shards that a job of this `identity` has finished, and a `part` of (i, n)
    does every nth shard from the ith. No output may be among the data or the other `inputs`. `progress` is
    given the counts so far and the number of sources to do. `Style` describes the other arguments.
    """
    sources, style, counts = sources_of(data), Style(fields, as_json, printed_as), Counts()
    inputs, (index, parts) = [*inputs, *(source.path for source in sources if source.path)], part
    if not 0 <= index < parts:
        raise SettingError(f"part must be (i, n) with i from 0 to n - 1, not {part}")

    if index_names := named_index(sources[0].values):
        warn(f"the frame's index ({listed(index_names)}) is not written; to keep it, pass its reset_index()")

    def answers(source: Source) -> Iterator[Answer]:
        for answer in work(source):
            counts.add(answer)
            yield answer
            if progress is not None:
                progress(counts, len(sources))
        counts.shards += 1

    def write_all(target: Output) -> None:
        for answer in chain.from_iterable(map(answers, sources)):
            target.add(answer)
        target.finish(sources[0].layout)
        if lost := [one for one in sources if one.partitions and one.layout.format != "parquet"]:
            warn(
                f"only Parquet takes {listed(list(lost[0].partitions))} from its path; "
                "write a folder to keep the paths"
            )

    if output is not None and is_folder(output, sources):
        folder = ShardFolder(Path(output), sources, identity())
        refuse_inputs(folder.outputs.values(), inputs)
        own = sources[index::parts]
        with folder.running(own, resume):
            if index == 0:
                folder.warn_of_strays()
            sources = [source for source in own if not (resume and folder.is_finished(source))]
            counts.resumed = len(own) - len(sources)
            for source in sources:
                with folder.writing(source) as path:
                    _write_shard(answers(source), source, path, style)
    elif resume or parts > 1:
        action = "--resume skips finished shards" if resume else "several processes share out shards"
        raise SettingError(f"{action}, so the output must be a folder, as in -o out/")
    elif output is None or os.fspath(output) == "-":
        refuse_inputs(["-"], inputs)
        write_all(Output("standard output", None, style, emit, None))
    else:
        refuse_inputs([output], inputs)
        with file_output(Path(output), format_of_output(Path(output)), style) as target:
            write_all(target)
    return counts


def identity_of(model: Contents, *options: Any) -> str:
    """What decides a job's outputs, for `write_answers`. `on_error` does not, as a stopped job may go on."""
    digest = xxhash.xxh3_64(repr(model.header).encode())
    for array in model.arrays.values():
        digest.update(np.ascontiguousarray(array).data)
    plain = [vars(option) | {"on_error": None} if is_dataclass(option) else option for option in options]
    return repr((digest.hexdigest(), plain))


def _write_shard(answers: Iterator[Answer], source: Source, path: Path, style: Style) -> None:
    first = list(islice(answers, 1))  # Only now is the shard's format known.
    form = format_of_shard(source.layout)
    style = style._replace(printed_as=style.printed_as if form is None else None, is_shard=True)
    with file_output(path, form, style) as target:
        for answer in chain(first, answers):
            target.add(answer)
        target.finish(source.layout)
