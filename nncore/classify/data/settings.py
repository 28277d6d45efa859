"""How a file of examples is read."""

from dataclasses import dataclass
from typing import Literal

from nncore.errors import SettingError
from nncore.io.cells import LABEL_PREFIX
from nncore.io.read_settings import ReadSettings
from nncore.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class Columns(Settings):
    """What the fields of a table or of JSON Lines mean. A model keeps those that it was trained with."""

    label_column: str | None = setting(None, "The column or JSON field that holds the label.")
    label_columns: tuple[str, ...] = setting((), "Columns of 0 and 1, each of which is named for a label.")
    text_columns: tuple[str, ...] = setting((), "The columns or JSON fields that hold text.")
    number_columns: tuple[str, ...] = setting((), "The columns or JSON fields that hold numbers.")
    label_separator: str | None = setting(None, "What stands between several labels in one cell.")
    label_prefix: str = setting(LABEL_PREFIX, "What marks a label in plain lines. Default: __label__.")
    impute: bool = setting(False, "Take a missing number to be its column's median in training.")

    def __post_init__(self) -> None:
        for name in ("label_columns", "text_columns", "number_columns"):
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, (getattr(self, name),))
        super().__post_init__()
        if self.label_column is not None and self.label_columns:
            raise SettingError("the labels are either in one column or in label_columns, but not in both")
        if self.label_prefix.split() != [self.label_prefix]:
            raise SettingError("label_prefix must be neither empty nor hold a space")
        if self.label_separator == "":
            raise SettingError("label_separator must not be empty")


@dataclass(frozen=True, kw_only=True)
class DataSettings(Columns, ReadSettings):
    """The columns, and what may differ from one file to the next."""

    decimal: Literal["auto", "point", "comma"] = setting("auto", "The decimal mark of numbers.")
