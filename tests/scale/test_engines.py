"""A pickled model gives the same results in other processes."""

import multiprocessing

import pytest

import nncore
from nncore.cli import main

pytestmark = pytest.mark.slow


@pytest.fixture
def work(files, tmp_path):
    """A bound method of each kind of model, and shards of text. This process has already run its kernels."""
    for kind, command in files.items():
        assert main([*command, "--max-steps", "20", "-q", "-o", str(tmp_path / kind)]) == 0
    lines = (tmp_path / "text.txt").read_text().splitlines()
    neural, counts = nncore.load(tmp_path / "lm"), nncore.CountModel.estimate(lines[:100], order=3)
    methods = [
        neural.log_probs,
        nncore.MixedModel([neural, counts]).log_probs,
        nncore.load(tmp_path / "classify").predict,
    ]
    shards = [lines[start::4] for start in range(4)]
    return [(method, shards, list(map(method, shards))) for method in methods]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_multiprocessing(work, start_method):
    with multiprocessing.get_context(start_method).Pool(2) as pool:
        for method, shards, expected in work:
            assert pool.map_async(method, shards).get(120) == expected


def test_a_dask_cluster(work):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        for method, shards, expected in work:
            assert client.gather([client.submit(method, shard) for shard in shards]) == expected
