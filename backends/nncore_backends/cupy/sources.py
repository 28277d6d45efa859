"""The kernels' source files, and the signatures read from them."""

import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

FOLDER = files(__package__) / "kernels"

BFLOAT16 = "uint16"
"""The dtype of arrays that hold bfloat16 bits."""
C_TYPES = {"float32": "float", "float64": "double", "int64": "int64", BFLOAT16: "bfloat16"}


class Parameter(NamedTuple):
    type: str
    is_pointer: bool
    is_written: bool


class Kernel(NamedTuple):
    name: str
    file: str
    parameters: tuple[Parameter, ...]


class Module(NamedTuple):
    """One file, compiled for the dtype of its arrays and the dtype of its matrix operands."""

    file: str
    real: str
    operand: str

    def source(self) -> str:
        """The whole text, headers included, so that a compiler's cache notices a change in any of them."""
        types = f"#define REAL {C_TYPES[self.real]}\n#define OPERAND {C_TYPES[self.operand]}\n"
        text = f'#include "common.cuh"\n{_read(self.file)}'
        return types + re.sub(r'#include "(.+)"', lambda match: _read(match[1]), text)


@cache
def kernels() -> dict[str, Kernel]:
    """Every kernel, by name."""
    return {
        name: Kernel(name, path.name, tuple(map(_parameter, parameters.split(","))))
        for path in FOLDER.iterdir()
        if path.name.endswith(".cu")
        for name, parameters in re.findall(
            r"^KERNEL (\w+)\((.*?)\)", _read(path.name), re.DOTALL | re.MULTILINE
        )
    }


def _read(file: str) -> str:
    return (FOLDER / file).read_text(encoding="utf-8")


def _parameter(declaration: str) -> Parameter:
    *qualifiers, kind, _ = declaration.split()
    is_pointer = kind.endswith("*")
    return Parameter(kind.rstrip("*"), is_pointer, is_pointer and "const" not in qualifiers)
