"""Turns what a user names as data into sources: one for each file, or one for Python's values."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

from nncore.errors import InputError, warn
from nncore.io import lines
from nncore.io.formats import SUFFIXES, suffix_of

NOT_DATA = re.compile(
    r"(readme|licen[cs]e|changelog|dataset_infos?|dataset_dict)(\.\w+)?|.*\.(md5|sha256|crc|py|nnc|checkpoint|partial)",
    re.I,
)
"""Files that come with a data set, and are no part of it."""
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(eq=False)
class Source:
    """A file, standard input, or Python's values."""

    path: Path | None
    values: Any = None
    folder: Path | None = None
    """The folder that the user named, if the file was found in one."""
    layout: Any = None
    """Once the source has been opened, a `Batch` of no records, which has its format and its header."""

    @property
    def name(self) -> str:
        """What messages call it."""
        return "the data" if self.path is None else lines.name_of(self.path)

    @property
    def is_file(self) -> bool:
        return self.path is not None and str(self.path) != "-"

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that Hive's layout keeps in the names of subfolders.

        >>> Source(Path("web/lang=pt%20BR/0.parquet"), folder=Path("web")).partitions
        {'lang': 'pt BR'}
        """
        names = self.path.parent.relative_to(self.folder).parts if self.path and self.folder else ()
        pairs = (map(unquote, name.split("=", 1)) for name in names if "=" in name)
        return {key: None if value == HIVE_NULL else value for key, value in pairs}


Data: TypeAlias = os.PathLike[str] | Source | Iterable[Any]
"""A file, a folder, `Path("-")` for standard input, or a list of those; a table of pandas, Polars or Arrow;
or the records themselves."""


def sources_of(data: Data) -> list[Source]:
    """The sources in the order given, and a folder's files in the order of their names."""
    refuse_bare(data)
    if isinstance(data, Source):
        return [data]
    if isinstance(data, os.PathLike):
        return _sources_at(Path(data))
    if isinstance(data, Iterator) and not hasattr(data, "read") and not hasattr(data, "schema"):
        first = list(islice(data, 1))  # It may yield paths, as `Path.glob` does.
        data = sorted([*first, *data]) if names_files(first) else chain(first, data)
    if names_files(data):
        sources = [source for item in data for source in sources_of(item)]
        # A mistyped name is noticed before the work on the files ahead of it.
        if missing := [one.name for one in sources[1:] if one.is_file and not Path(one.name).exists()]:
            raise InputError(f"cannot read {missing[0]}: No such file or directory")
        return sources
    return [Source(None, data)]


def paths_in(*named: Path | list[Path] | None) -> list[Path]:
    """The files that these paths stand for, which no output may replace."""
    paths = (path for data in named if data for path in (data if isinstance(data, list | tuple) else [data]))
    return [source.path for path in paths for source in _sources_at(path) if source.path is not None]


def names_files(data: object) -> bool:
    """Whether this is a path or a source, or a list of them."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    return isinstance(first, os.PathLike | Source)


def name_of(data: Data) -> str:
    """What messages call this data."""
    if isinstance(data, list | tuple) and names_files(data):
        return name_of(data[0]) + f" with {len(data) - 1:,} more" * (len(data) > 1)
    if isinstance(data, Source):
        return data.name
    return Source(Path(data) if isinstance(data, os.PathLike) else None).name


def refuse_bare(data: object) -> None:
    if isinstance(data, str | bytes | Mapping):
        raise TypeError(
            f"a bare {'dict' if isinstance(data, Mapping) else 'string'} is ambiguous here: "
            "pass Path(name) for a file, or a list such as [text] for one record"
        )
    if type(data).__name__ == "LazyFrame":
        raise TypeError("a LazyFrame holds no rows yet; pass the result of its collect()")


def _sources_at(path: Path) -> list[Source]:
    if str(path) == "-" or not path.is_dir():
        return [Source(path)]
    files = list(files_in(path))
    if others := {file for file in files if NOT_DATA.fullmatch(file.name)}:
        warn(f"left out of {path}, as not data: {', '.join(sorted({file.name for file in others})[:5])}")
    if len(others) == len(files):
        raise InputError(f"the folder {path} holds no data files")
    files = [file for file in files if file not in others]
    untold = [file for file in files if suffix_of(file) not in SUFFIXES]
    if 0 < len(untold) < len(files):
        warn(f"{untold[0]} is read too, though it is not named as the other data in {path} is")
    return [Source(file, folder=path) for file in files]


def files_in(folder: Path) -> Iterator[Path]:
    """Names that begin with `.` or `_` are left out, as by Spark and Arrow, which keep their own notes so."""
    try:
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "_")))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from error
    for entry in entries:
        yield from files_in(entry) if entry.is_dir() else [entry]
