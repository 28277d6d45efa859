"""How a file of examples is read."""

from dataclasses import dataclass
from typing import Literal

from nncore.errors import SettingError
from nncore.settings import Settings, setting

THE_REST = "..."
"""Among `column_names`, it stands for all the columns that have no name."""


@dataclass(frozen=True, kw_only=True)
class Columns(Settings):
    """What the fields of a table or of JSON Lines mean. A model keeps those that it was trained with."""

    label_column: str | None = setting(None, "The column or JSON field that holds the label.")
    label_columns: tuple[str, ...] = setting((), "Columns of 0 and 1, each of which is named for a label.")
    text_columns: tuple[str, ...] = setting((), "The columns or JSON fields that hold text.")
    number_columns: tuple[str, ...] = setting((), "The columns or JSON fields that hold numbers.")
    label_separator: str | None = setting(None, "What stands between several labels in one cell.")
    impute: bool = setting(False, "Take a missing number to be its column's median in training.")

    def __post_init__(self) -> None:
        for name in ("label_columns", "text_columns", "number_columns"):
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, (getattr(self, name),))
        super().__post_init__()
        if self.label_column is not None and self.label_columns:
            raise SettingError("the labels are either in one column or in label_columns, but not in both")
        if self.label_separator == "":
            raise SettingError("label_separator must not be empty")


@dataclass(frozen=True, kw_only=True)
class DataSettings(Columns):
    """The columns, and what may differ from one file to the next."""

    format: Literal["auto", "lines", "csv", "tsv", "jsonl"] = setting(
        "auto", "By default the file's name decides. lines are plain text, with __label__x for labels."
    )
    encoding: str = setting("utf-8", "The encoding of the input text. Default: utf-8.")
    column_names: tuple[str, ...] = setting(
        (), "The header of a table that has none. ... stands for all other columns, and numbers them."
    )
    delimiter: str | None = setting(None, "The character between cells. Default: that of the header.")
    quotes: bool | None = setting(None, "Whether double quotes enclose cells, as by default, or are text.")
    decimal: Literal["auto", "point", "comma"] = setting("auto", "The decimal mark of numbers.")

    def __post_init__(self) -> None:
        if self.delimiter == "\\t":  # As a shell passes it on.
            object.__setattr__(self, "delimiter", "\t")
        super().__post_init__()
        if self.column_names.count(THE_REST) > 1:
            raise SettingError(f"column_names may hold {THE_REST} only once")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise SettingError(f"delimiter must be one character such as ; or \\t, not {self.delimiter!r}")
