"""The built-in backends, offered through the same hook as any plugin's."""

from functools import partial
from importlib import import_module

from nncore_spec import SPEC_VERSION, Backend, BackendInfo, hookimpl

AUTO_PRIORITIES = {"reference": 0, "numpy": 0, "numba": 10, "cupy": 0}
"""`auto` leaves out cupy until `make gpu` has passed on its present code."""


def _build(name: str) -> Backend:
    backend: Backend = import_module(f"{__name__}.{name}").build()
    return backend


@hookimpl
def nncore_backends() -> list[BackendInfo]:
    return [
        BackendInfo(name, SPEC_VERSION, partial(_build, name), priority)
        for name, priority in AUTO_PRIORITIES.items()
    ]
