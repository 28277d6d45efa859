"""Settings: frozen dataclasses that check themselves, and from which the CLI makes its options."""

import difflib
import math
import operator
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, Self, TypeVar, Union, cast, get_args, get_origin

from nncore.errors import SettingError

T = TypeVar("T")

BOUNDS = {"at_least": operator.ge, "above": operator.gt, "below": operator.lt, "at_most": operator.le}
TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a finite number", str: "text"}


@dataclass(frozen=True)
class Varying:
    """A default that one value does not describe, as when the data decides. `--help` shows its `rule`."""

    value: Any
    """What a settings object holds if it is given none. It takes the place of `{}` in the rule."""
    rule: str

    def __str__(self) -> str:
        return self.rule.format(self.value)


def setting(default: T | Varying, description: str, **bounds: float) -> T:
    """Declare a setting. `bounds` may hold `at_least`, `above`, `below` and `at_most`."""
    return cast(T, field(default=default, metadata={"description": description, "bounds": bounds}))


def override(base: type["Settings"], name: str, default: T | Varying) -> T:
    """Declare a setting of `base` again with another default, and the same description and bounds."""
    return cast(T, field(default=default, metadata=base.__dataclass_fields__[name].metadata))


def value_type(declared: Field[Any]) -> Any:
    """A setting's type, without the `| None`."""
    if get_origin(declared.type) in (Union, UnionType):
        return next(kind for kind in get_args(declared.type) if kind is not NoneType)
    return declared.type


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The base of all settings. Values are numbers, booleans, literals, or tuples of one of those."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            value = value.value if isinstance(value, Varying) else value
            if value is not None or NoneType not in get_args(declared.type):
                value = _checked(declared, value_type(declared), value)
            object.__setattr__(self, declared.name, value)

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Settings from names and values. An unknown name is an error that suggests a known one."""
        known = [declared.name for declared in fields(cls)]
        for name in values.keys() - known:
            abbreviated = [full for full in known if name == "".join(word[0] for word in full.split("_"))]
            guesses = abbreviated or difflib.get_close_matches(name, known, n=1)
            hint = f"; did you mean {guesses[0]}?" if guesses else ""
            raise SettingError(f"there is no setting called {name}{hint}")
        return cls(**values)


def _checked(declared: Field[Any], kind: Any, value: Any) -> Any:
    """The value as a plain Python one of its declared type."""

    def refuse(expected: str) -> SettingError:
        return SettingError(f"{declared.name} must be {expected}, not {value!r}")

    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise refuse(f"one of {', '.join(get_args(kind))}")
        return value
    if get_origin(kind) is tuple:
        if not isinstance(value, list | tuple):
            raise refuse("a list")
        return tuple(_checked(declared, get_args(kind)[0], item) for item in value)

    accepted: Any = {int: Integral, float: Real}.get(kind, kind)
    if not isinstance(value, accepted) or isinstance(value, bool) != (kind is bool):
        raise refuse(TYPE_NAMES[kind])
    if kind is float and not math.isfinite(value):
        raise refuse(TYPE_NAMES[kind])
    for bound, limit in declared.metadata["bounds"].items():
        if not BOUNDS[bound](value, limit):
            raise refuse(f"{bound.replace('_', ' ')} {limit:,}")
    return kind(value)
