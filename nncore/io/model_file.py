"""The model file: one safetensors file, with a JSON header, a format version and a checksum."""

import json
import re
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import xxhash
from numpy.typing import NDArray
from safetensors import SafetensorError

from nncore.errors import ModelFileError
from nncore.io.atomic import PathLike, replacing_path
from nncore.io.kinds import METADATA_KEY, kind_of_model

FORMAT_VERSION = 3
CHECKED_AT_ONCE = 1 << 18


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
    arrays, metadata = _to_save(contents)
    _require_finite(arrays, path)
    with replacing_path(path, kind_of_model(contents.kind)) as temporary:
        try:
            safetensors.numpy.save_file(arrays, temporary, metadata)
        except SafetensorError as error:
            cause = re.sub(r"^.*I/O error: | \(os error \d+\).*", "", str(error))
            raise ModelFileError(f"cannot write {path}: {cause}") from error


def size_of(contents: Contents) -> int:
    """How many bytes `write` would write."""
    return len(safetensors.numpy.save(*_to_save(contents)))


def _to_save(contents: Contents) -> tuple[dict[str, NDArray[Any]], dict[str, str]]:
    # safetensors would silently write other layouts wrongly.
    arrays = {name: np.asarray(array, order="C") for name, array in contents.arrays.items()}
    fields = {"format_version": FORMAT_VERSION, "kind": contents.kind, "header": contents.header}
    return arrays, {METADATA_KEY: _metadata(fields, _checksum(fields, arrays))}


def read(path: PathLike) -> Contents:
    """Read and verify a model file. Nothing in it is run."""
    try:
        if not stat.S_ISREG(Path(path).stat().st_mode):
            raise ModelFileError(f"cannot read {path}: a model must be an ordinary file")
        Path(path).open("rb").close()  # safetensors does not name the cause as the system does.
        # A mapped file would double the memory in use, and kill the process if it shrank meanwhile.
        with safetensors.safe_open(path, "numpy", backend="pread") as file:
            fields = json.loads(metadata := (file.metadata() or {})[METADATA_KEY])
            if (version := fields["format_version"]) > FORMAT_VERSION:
                raise ModelFileError(
                    f"{path} has format version {version}, and this nncore reads up to {FORMAT_VERSION}; "
                    "upgrade nncore"
                )
            arrays = file.get_tensors()
        checksum = fields.pop("checksum")
        contents = Contents(fields["kind"], fields["header"], arrays)
    except ModelFileError:
        raise
    except OSError as error:
        raise ModelFileError(f"cannot read {path}: {error.strerror or error}") from error
    except (SafetensorError, KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ModelFileError(f"{path} is not an nncore model file, or is cut short") from error
    # The checksum covers the values. A damaged digit can leave a float the same, but not its spelling.
    if checksum != _checksum(fields, arrays) or metadata != _metadata(fields, checksum):
        raise ModelFileError(f"{path} is damaged: its checksum does not match")
    _require_finite(arrays, path)
    return contents


def _require_finite(arrays: dict[str, NDArray[Any]], path: PathLike) -> None:
    for name, array in arrays.items():
        parts = (array.reshape(-1)[i : i + CHECKED_AT_ONCE] for i in range(0, array.size, CHECKED_AT_ONCE))
        if array.dtype.kind == "f" and not all(np.isfinite(part).all() for part in parts):
            raise ModelFileError(f"{path}: {name} holds NaN or infinity, which a model file may not")


def _metadata(fields: dict[str, Any], checksum: str) -> str:
    return json.dumps({**fields, "checksum": checksum}, sort_keys=True)


def _checksum(fields: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> str:
    digest = xxhash.xxh3_128(json.dumps(fields, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()
