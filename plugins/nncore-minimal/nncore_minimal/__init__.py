"""Offers the `minimal` backend. nncore imports this module whenever it starts, so it stays light."""

from nncore_spec import Backend, BackendInfo, hookimpl


def build() -> Backend:
    from nncore_minimal.backend import MinimalBackend

    return MinimalBackend()


@hookimpl
def nncore_backends() -> list[BackendInfo]:
    return [BackendInfo("minimal", spec_version=1, build=build)]
