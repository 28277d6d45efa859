"""The model file: one safetensors file, with a JSON header, a format version and a checksum."""

import json
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import safetensors.numpy
import xxhash
from numpy.typing import NDArray

from nncore.errors import ModelFileError

FORMAT_VERSION = 1
METADATA_KEY = "nncore"
CHECKED_AT_ONCE = 1 << 18

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Contents:
    """Everything that makes up a model, apart from any backend."""

    kind: str
    header: dict[str, Any]
    """Plain JSON values."""
    arrays: dict[str, NDArray[Any]]

    def section(self, prefix: str) -> dict[str, NDArray[Any]]:
        """The arrays named `prefix.…`, without the prefix."""
        start = f"{prefix}."
        return {
            name.removeprefix(start): array for name, array in self.arrays.items() if name.startswith(start)
        }


def section(prefix: str, arrays: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Name arrays so that `Contents.section` finds them."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def write(contents: Contents, path: PathLike) -> None:
    """Write the file in one step: if anything fails, a file already at `path` stays as it was."""
    # safetensors would silently write other layouts wrongly.
    arrays = {name: np.asarray(array, order="C") for name, array in contents.arrays.items()}
    _require_finite(arrays, path)
    described = {"format_version": FORMAT_VERSION, "kind": contents.kind, "header": contents.header}
    metadata = _metadata(described, _checksum(described, arrays))
    with _replaced_by_draft(path) as draft:
        try:
            safetensors.numpy.save_file(arrays, draft, {METADATA_KEY: metadata})
        except safetensors.SafetensorError as error:
            cause = re.sub(r"^.*I/O error: | \(os error \d+\).*", "", str(error))
            raise ModelFileError(f"cannot write {path}: {cause}") from error


def read(path: PathLike) -> Contents:
    """Read and verify a model file. Nothing in it is run."""
    try:
        if not stat.S_ISREG(Path(path).stat().st_mode):
            raise ModelFileError(f"cannot read {path}: a model must be an ordinary file")
        Path(path).open("rb").close()  # safetensors does not name the cause as the system does.
        # A mapped file would double the memory in use, and kill the process if it shrank meanwhile.
        with safetensors.safe_open(path, "numpy", backend="pread") as file:
            described = json.loads(metadata := (file.metadata() or {})[METADATA_KEY])
            if (version := described["format_version"]) > FORMAT_VERSION:
                raise ModelFileError(
                    f"{path} has format version {version}, and this nncore reads up to {FORMAT_VERSION}; "
                    "upgrade nncore"
                )
            arrays = file.get_tensors()
        checksum, contents = (
            described.pop("checksum"),
            Contents(described["kind"], described["header"], arrays),
        )
    except ModelFileError:
        raise
    except OSError as error:
        raise ModelFileError(f"cannot read {path}: {error.strerror or error}") from error
    except (
        safetensors.SafetensorError,
        KeyError,
        TypeError,
        ValueError,
        AttributeError,
        RecursionError,
    ) as error:
        raise ModelFileError(f"{path} is not an nncore model file, or is cut short") from error
    # The checksum covers the values. A damaged digit can leave a float the same, but not its spelling.
    if checksum != _checksum(described, arrays) or metadata != _metadata(described, checksum):
        raise ModelFileError(f"{path} is damaged: its checksum does not match")
    _require_finite(arrays, path)
    return contents


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a new file that takes the place of `path` once it has been written whole."""
    with _replaced_by_draft(path) as draft, draft.open("wb") as file:
        yield file


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Raise now if writing `path` later would fail, or would overwrite one of `inputs`."""
    with _draft_beside(path) as (target, _):
        for source in inputs:
            if source is not None and target.exists() and Path(source).exists() and target.samefile(source):
                raise ModelFileError(f"{path} is also an input; choose another output path")


@contextmanager
def _replaced_by_draft(path: PathLike) -> Iterator[Path]:
    """A path to write to. The file gets the permissions of the one it replaces, or those of any new one."""
    with _draft_beside(path) as (target, draft):
        mode = stat.S_IMODE((target if target.exists() else draft).stat().st_mode)
        yield draft
        _flush(draft, os.O_RDWR)
        with suppress(OSError):  # FAT and some network drives have no permissions.
            draft.chmod(mode)
        draft.replace(target)
        with suppress(OSError):  # This makes the new name outlast a power cut. Windows cannot open a folder.
            _flush(target.parent, os.O_RDONLY)


def _flush(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _draft_beside(path: PathLike) -> Iterator[tuple[Path, Path]]:
    """The file that `path` leads to, and an empty one in its folder that lasts as long as the block."""
    try:
        target = Path(os.path.realpath(path))
        exists = target.exists()
        if os.fspath(path) == "-" or (exists and not target.is_file()):
            raise ModelFileError(f"cannot write {path}: the output must be an ordinary file")
        if exists and not os.access(target, os.W_OK):  # Renaming would replace it all the same.
            raise ModelFileError(f"cannot write {path}: the file is read-only")
        draft = target.with_name(f".nncore-{os.urandom(6).hex()}.tmp")
        draft.touch(0o600 if exists else 0o666, exist_ok=False)
        try:
            yield target, draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ModelFileError(f"cannot write {path}: {error.strerror or error}") from error


def _require_finite(arrays: dict[str, NDArray[Any]], path: PathLike) -> None:
    for name, array in arrays.items():
        parts = (array.reshape(-1)[i : i + CHECKED_AT_ONCE] for i in range(0, array.size, CHECKED_AT_ONCE))
        if array.dtype.kind == "f" and not all(np.isfinite(part).all() for part in parts):
            raise ModelFileError(f"{path}: {name} holds NaN or infinity, which a model file may not")


def _metadata(described: dict[str, Any], checksum: str) -> str:
    return json.dumps({**described, "checksum": checksum}, sort_keys=True)


def _checksum(described: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> str:
    digest = xxhash.xxh3_128(json.dumps(described, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()
