"""How a file of examples is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from nncore.errors import SettingError
from nncore.io.cells import LABEL_PREFIX
from nncore.io.read_settings import ReadSettings
from nncore.settings import Settings, setting

INPUT_KINDS = "text", "number", "date", "category"
ALL_OTHERS = "..."
"""Among `ignore_columns`, it stands for every column that no setting names."""


@dataclass(frozen=True, kw_only=True)
class Columns(Settings):
    """What the fields of a table or of JSON Lines mean. A model keeps those that it was trained with."""

    label_column: str | None = setting(None, "The column or JSON field that holds the label.")
    label_columns: tuple[str, ...] = setting((), "Columns of 0 and 1, each of which is named for a label.")
    text_columns: tuple[str, ...] = setting((), "The columns or JSON fields that hold text.")
    number_columns: tuple[str, ...] = setting((), "The columns or JSON fields that hold numbers.")
    date_columns: tuple[str, ...] = setting((), "The columns that hold dates, with or without a time.")
    category_columns: tuple[str, ...] = setting((), "The columns that hold categories, such as colours.")
    ignore_columns: tuple[str, ...] = setting((), "Columns to leave out; ... means all that are not named.")
    missing_values: tuple[str, ...] = setting((), "Cells that mean missing, beside empty, NA, null and ?.")
    decimal: Literal["auto", "point", "comma"] = setting("auto", "The decimal mark of numbers.")
    day_first: bool = setting(False, "Read 03/04/2020 as 3 April. Default: only if other dates show that.")
    label_separator: str | None = setting(None, "What stands between several labels in one cell.")
    label_prefix: str = setting(LABEL_PREFIX, "What marks a label in plain lines. Default: __label__.")
    impute: bool = setting(False, "Take a missing text to be empty, even if it is the only input.")

    def __post_init__(self) -> None:
        for name in (*(f"{kind}_columns" for kind in ("label", "ignore", *INPUT_KINDS)), "missing_values"):
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, (getattr(self, name),))
        super().__post_init__()
        if self.label_column is not None and self.label_columns:
            raise SettingError("the labels are either in one column or in label_columns, but not in both")
        if self.label_prefix.split() != [self.label_prefix]:
            raise SettingError("label_prefix must be neither empty nor hold a space")
        if self.label_separator == "":
            raise SettingError("label_separator must not be empty")

    @property
    def inputs(self) -> dict[str, tuple[str, ...]]:
        """The columns of each of the `INPUT_KINDS`."""
        return {kind: getattr(self, f"{kind}_columns") for kind in INPUT_KINDS}

    @property
    def table_columns(self) -> tuple[str, ...]:
        """The inputs that are not text, in the order that `Examples.numbers` has them."""
        return *self.number_columns, *self.date_columns, *self.category_columns

    def with_inputs(self, inputs: Mapping[str, Sequence[str]]) -> Self:
        """The same settings, with these columns for some of the `INPUT_KINDS`."""
        changes: dict[str, Any] = {f"{kind}_columns": names for kind, names in inputs.items()}
        return replace(self, **changes)


@dataclass(frozen=True, kw_only=True)
class DataSettings(Columns, ReadSettings):
    """The columns, and what may differ from one file to the next."""
