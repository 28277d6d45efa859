"""One check of a backend, and the exceptions that fail or skip it."""

from collections.abc import Callable
from dataclasses import dataclass

from nncore.registry import get_backend
from nncore_spec import Backend


class Mismatch(Exception):
    """The backend did something other than what the specification says."""


class Skipped(Exception):
    """The check would prove nothing about this backend. The message says why."""


@dataclass(frozen=True)
class Check:
    """`verify(backend)` returns if the backend passes, and raises if it does not."""

    subject: str
    """An op, or a system made of ops such as `gradients`."""
    case: str
    verify: Callable[[Backend], None]
    large: bool = False


def require(holds: bool, message: str) -> None:
    if not holds:
        raise Mismatch(message)


def skip_if_pure_python(backend: Backend) -> None:
    if backend.name == "reference":
        raise Skipped("too large for pure Python")


def oracle_for(backend: Backend, large: bool = False) -> Backend:
    """The backend that gives the expected values. For a small case it is never the one under test."""
    if not large:
        return get_backend("numpy" if backend.name == "reference" else "reference")
    skip_if_pure_python(backend)
    return get_backend("numpy")
