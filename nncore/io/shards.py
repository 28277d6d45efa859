"""A folder with one output for each input, and the note that lets a later run tell which are finished."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import xxhash

from nncore.errors import ModelFileError, SettingError
from nncore.io.atomic import explained
from nncore.io.locks import is_locked, locked
from nncore.io.sources import Source

MARK = ".nncore-job-"
"""It begins the name of an empty file, which ends in the job's hash and is as old as the job."""
CLAIM = ".nncore-run-"
"""It begins the names of a running process's lock, and of its list of the outputs that it will write."""


def is_folder(output: str | os.PathLike[str], sources: Sequence[Source]) -> bool:
    """Whether it is one already, ends in a slash, or has no suffix while the input is sharded."""
    path, is_sharded = Path(output), len(sources) > 1 or sources[0].folder is not None
    is_new_folder = is_sharded and not path.suffix and not path.exists()
    return path.is_dir() or os.fspath(output).endswith(("/", os.sep)) or is_new_folder


class ShardFolder:
    """Each output has its input's path, below the folder that holds all the inputs."""

    def __init__(self, folder: Path, sources: Sequence[Source]) -> None:
        if unnamed := [source.name for source in sources if not source.is_file]:
            raise SettingError(
                f"a folder takes one output for each input file; for {unnamed[0]}, name a file"
            )
        for source_folder in {source.folder for source in sources if source.folder is not None}:
            if folder.resolve().is_relative_to(source_folder.resolve()):
                raise ModelFileError(
                    f"{folder} would be read as part of {source_folder}; choose a folder outside it"
                )
        self._folder = folder
        self._inputs = {source: _absolute(source.path) for source in sources}
        if len(set(self._inputs.values())) < len(sources):
            raise SettingError("an input is given twice, and a folder has room for only one of its outputs")
        self._root = os.path.commonpath(
            [_absolute(source.folder or path.parent) for source, path in self._inputs.items()]
        )
        self.outputs = {
            source: folder / path.relative_to(self._root) for source, path in self._inputs.items()
        }
        self._begun = 0

    @contextmanager
    def running(self, own: Sequence[Source], identity: str, resume: bool) -> Iterator[None]:
        """Keep other runs from the outputs of `own`. `identity` stands for whatever decides the outputs."""
        with ExitStack() as stack:
            with explained(self._folder):
                for folder in {path.parent for path in self.outputs.values()}:
                    folder.mkdir(parents=True, exist_ok=True)
                if own:
                    self._claim(own, stack)
                self._mark(identity, resume)
            yield

    def _claim(self, own: Sequence[Source], stack: ExitStack) -> None:
        """One lock and a list stand for all the outputs, which may be more than a process can keep open."""
        names = {os.fsencode(self.outputs[source].relative_to(self._folder)) for source in own}
        listed = b"\0".join(sorted(names))
        claim = self._folder / f"{CLAIM}{xxhash.xxh3_64_hexdigest(listed)}.list"
        stack.enter_context(locked(claim.with_suffix(".lock")))
        stack.callback(claim.unlink, missing_ok=True)
        claim.write_bytes(listed)
        for other in set(self._folder.glob(f"{CLAIM}*.list")) - {claim}:
            with suppress(FileNotFoundError):
                if names.intersection(other.read_bytes().split(b"\0")):
                    if is_locked(other.with_suffix(".lock")):
                        raise BlockingIOError
                    other.unlink()  # Its run was killed.
                    other.with_suffix(".lock").unlink()

    def _mark(self, identity: str, resume: bool) -> None:
        mark = self._folder / (MARK + xxhash.xxh3_64_hexdigest(os.fsencode(f"{self._root}\0{identity}")))
        others = set(self._folder.glob(f"{MARK}*")) - {mark}
        if others and resume:
            raise SettingError(
                f"{self._folder} was written from other inputs, or with another model or other options; "
                "leave out --resume to write it anew"
            )
        for other in others:
            other.unlink(missing_ok=True)
        with suppress(FileExistsError):
            mark.touch(exist_ok=False)
        self._begun = mark.stat().st_mtime_ns

    def is_finished(self, source: Source) -> bool:
        """An output appears only when it is whole. It counts if this job wrote it from the present input."""
        try:
            found = self._inputs[source].stat()
            changed = max(found.st_mtime_ns, found.st_ctime_ns)  # mv and rsync keep an older mtime.
            return self.outputs[source].stat().st_mtime_ns >= max(self._begun, changed)
        except FileNotFoundError:
            return False


def _absolute(path: Path | None) -> Path:
    """Without `..`, but with its links, since a cache may keep each shard as a link to a nameless file."""
    return Path(os.path.abspath(path or ""))  # noqa: PTH100
