"""Offers the `torch` backend. NNCORE_TORCH_DEVICE names its device, such as `cuda:1`; by default `cpu`."""

import os

from nncore_spec import Backend, BackendInfo, hookimpl


def build() -> Backend:
    from nncore_torch.backend import TorchBackend

    return TorchBackend(os.environ.get("NNCORE_TORCH_DEVICE", "cpu"))


@hookimpl
def nncore_backends() -> list[BackendInfo]:
    return [BackendInfo("torch", spec_version=1, build=build)]
