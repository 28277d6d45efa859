"""How records are read, whatever they are read for."""

from dataclasses import dataclass
from typing import Literal

from nncore.errors import SettingError
from nncore.io.formats import Format
from nncore.settings import Settings, setting

THE_REST = "..."
"""Among `column_names`, it stands for all the columns that have no name."""


@dataclass(frozen=True, kw_only=True)
class ReadSettings(Settings):
    """In Python, `on_error` may also be a function, which is given the error of each skipped record."""

    format: Format = setting("auto", "By default a file's name decides, or else its first bytes.")
    encoding: str = setting("utf-8", "The encoding of the input text. Default: utf-8.")
    on_error: Literal["stop", "skip"] = setting("stop", "What to do at a record that cannot be read.")
    column_names: tuple[str, ...] = setting(
        (), "The header of a table that has none. ... stands for all other columns, and numbers them."
    )
    delimiter: str | None = setting(None, "The character between cells. Default: that of the header.")
    quotes: bool | None = setting(None, "Whether double quotes enclose cells, as by default, or are text.")

    def __post_init__(self) -> None:
        on_error = self.on_error or "stop"
        vars(self).update(
            format="lines" if self.format == "text" else self.format,
            delimiter="\t" if self.delimiter == "\\t" else self.delimiter,  # As a shell passes it on.
            on_error="skip" if callable(on_error) else on_error,
        )
        super().__post_init__()
        vars(self).update(on_error=on_error)
        if self.column_names.count(THE_REST) > 1:
            raise SettingError(f"column_names may hold {THE_REST} only once")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise SettingError(f"delimiter must be one character such as ; or \\t, not {self.delimiter!r}")
