import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import nncore
from nncore.classify.features.known import KnownFeatures
from nncore.classify.scoring import BYTES_PER_ENTRY, CAPACITIES, MAX_LINE_BYTES

pytestmark = pytest.mark.usefixtures("on_numpy")


@pytest.fixture
def model():
    return nncore.load(Path(__file__).parents[1] / "formats/version-1/classifier.nnc")


@pytest.mark.parametrize("limit", [*(BYTES_PER_ENTRY * size for size in CAPACITIES[:-1]), MAX_LINE_BYTES])
@pytest.mark.parametrize("pattern", ["a ", "fine films, so dullish ", "x"])
def test_one_text_near_a_capacity_scores_as_it_does_in_a_block(model, pattern, limit):
    texts = [(pattern * MAX_LINE_BYTES * 2)[:length] for length in range(limit - 2, limit + 6)]
    alone = [model.likeliest(text, 1, None)[0][0] for text in texts]
    assert alone == pytest.approx(model.probabilities(texts).max(1), abs=1e-5)


def test_calls_that_overlap_share_no_scratch_arrays(model, monkeypatch):
    together, filler, used = threading.Barrier(4), KnownFeatures.filler, []

    def waiting_filler(features, longest):
        fill = filler(features, longest)

        def wait_and_fill(line, bags):
            used.append((id(fill), id(bags)))
            together.wait(30)
            return fill(line, bags)

        return wait_and_fill

    monkeypatch.setattr(KnownFeatures, "filler", waiting_filler)
    texts = ["a fine film", "so dull", "fine acting", "a dull film"]
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda text: model.likeliest(text, 1, None)[0][0], texts))
    assert [len(set(owners)) for owners in zip(*used, strict=True)] == [4, 4]
    assert found == pytest.approx(model.probabilities(texts).max(1), abs=1e-5)
