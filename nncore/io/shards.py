"""A folder with one output for each input, and the notes that let a later run tell which are finished."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import xxhash

from nncore.errors import ModelFileError, SettingError, warn
from nncore.io.atomic import explained
from nncore.io.locks import is_locked, locked
from nncore.io.sources import Source, files_in

MARK = ".nncore-job-"
"""It begins the name of a folder, which ends in the job's hash and has a note for each finished shard."""
CLAIM = ".nncore-run-"
"""It begins the names of a running process's lock, and of its list of the outputs that it will write."""


def is_folder(output: str | os.PathLike[str], sources: Sequence[Source]) -> bool:
    """Whether it is one already, ends in a slash, or has no suffix while the input is sharded."""
    path, is_sharded = Path(output), len(sources) > 1 or sources[0].folder is not None
    is_new_folder = is_sharded and not path.suffix and not path.exists()
    return path.is_dir() or os.fspath(output).endswith(("/", os.sep)) or is_new_folder


class ShardFolder:
    """Each output has its input's path, below the folder that holds all the inputs."""

    def __init__(self, folder: Path, sources: Sequence[Source], identity: str) -> None:
        """`identity` stands for whatever else decides the outputs."""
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
        self._notes = folder / (MARK + _hash(self._root, identity))

    @contextmanager
    def running(self, own: Sequence[Source], resume: bool) -> Iterator[None]:
        """Keep other runs from the outputs of `own`."""
        with ExitStack() as stack:
            with explained(self._folder):
                for folder in {path.parent for path in self.outputs.values()}:
                    folder.mkdir(parents=True, exist_ok=True)
                if own:
                    self._claim(own, stack)
                self._mark(resume)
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

    def _mark(self, resume: bool) -> None:
        others = set(self._folder.glob(f"{MARK}*")) - {self._notes}
        if others and resume:
            raise SettingError(
                f"{self._folder} was written from other inputs, or with another model or other options; "
                "leave out --resume to write it anew"
            )
        for other in others:
            shutil.rmtree(other, ignore_errors=True)
        self._notes.mkdir(exist_ok=True)

    def is_finished(self, source: Source) -> bool:
        """Whether this job wrote the present output from the present input."""
        return self._note(source, state_of(self._inputs[source])).exists()

    @contextmanager
    def writing(self, source: Source) -> Iterator[Path]:
        """The path of a source's output, which counts as finished if the block ends well."""
        state = state_of(self._inputs[source])  # Taken first, since the input may change while it is read.
        yield self.outputs[source]
        with explained(self._folder), suppress(FileNotFoundError):  # Another job may have taken the folder.
            self._note(source, state).touch()

    def warn_of_strays(self) -> None:
        """Whoever reads the folder would take the outputs of deleted shards for part of the result."""
        if all(source.folder is None for source in self.outputs):
            return
        if strays := sorted(set(files_in(self._folder)).difference(self.outputs.values())):
            more = f" and {len(strays) - 1:,} more" * (len(strays) > 1)
            warn(f"{self._folder} also holds {strays[0].name}{more}, which no input accounts for")

    def _note(self, source: Source, input_state: object) -> Path:
        output = self.outputs[source]
        return self._notes / _hash(str(self._inputs[source]), input_state, state_of(output))


def state_of(path: Path) -> tuple[int, int, int] | None:
    """It changes whenever the file does, or another takes its place. mv and rsync keep only the mtime."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _hash(*values: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(values).encode())


def _absolute(path: Path | None) -> Path:
    """Without `..`, but with its links, since a cache may keep each shard as a link to a nameless file."""
    return Path(os.path.abspath(path or ""))  # noqa: PTH100
