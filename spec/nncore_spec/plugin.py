"""How a package offers backends: one pluggy hook, under the entry-point group `nncore`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pluggy

from nncore_spec.backend import Backend

SPEC_VERSION = 1
PROJECT = "nncore"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@dataclass(frozen=True)
class BackendInfo:
    """A light description of a backend. Making one must not import the backend's libraries."""

    name: str
    spec_version: int
    """The version that the backend was written for. A plugin states it as a literal."""
    build: Callable[[], Backend]
    """Returns the backend, or raises `BackendUnavailableError` with the cause and the fix."""
    auto_priority: int = 0
    """`auto` tries the backends whose priority is above 0, highest first."""


@hookspec
def nncore_backends() -> Sequence[BackendInfo]:
    """Describe the backends that this plugin offers."""
    raise NotImplementedError
