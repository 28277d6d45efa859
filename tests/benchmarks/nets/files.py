"""Saving and loading weights beside PyTorch and safetensors. Only nncore's files have a checksum."""

import os
import tempfile
from pathlib import Path

import safetensors.torch
import torch

from tests.benchmarks.nets.pytorch import our_net, their_net
from tests.benchmarks.nets.timing import Row, seconds

PEERS = {
    "torch": (torch.save, torch.load),
    "safetensors": (safetensors.torch.save_file, safetensors.torch.load_file),
}


def rows():
    with tempfile.TemporaryDirectory() as folder:
        for widths in ((20, 64, 3), (2048, 4096, 2048)):
            yield from compared(our_net(widths), their_net(widths), Path(folder))


def compared(ours, theirs, folder):
    path = folder / "net.nnc"
    saving, loading = seconds(lambda: ours.save(path)), seconds(lambda: ours.load(path))
    size = f"{ours.parameter_count():,} weights"
    for name, (save, load) in PEERS.items():

        def save_to_disk(save=save, path=folder / name):
            """nncore's file is on the disk when `save` returns, so the peer's must be too."""
            save(theirs.state_dict(), path)
            with path.open("r+b") as file:
                os.fsync(file.fileno())

        yield Row(f"Saving {size}, against {name}", saving, seconds(save_to_disk))
        peer = seconds(lambda load=load, path=folder / name: theirs.load_state_dict(load(path)))
        yield Row(f"Loading {size}, against {name}", loading, peer)
