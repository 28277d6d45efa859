import numpy as np

from nncore.io.float16 import narrowed, widened

EVERY = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
FINITE = EVERY[np.isfinite(EVERY)]


def test_every_float16_widens_exactly():
    assert widened(FINITE.reshape(2, -1)).tobytes() == FINITE.astype(np.float32).tobytes()


def test_narrowing_rounds_as_numpy_does_at_and_around_every_tie():
    exact = np.sort(FINITE).astype(np.float32)
    ties = np.append((exact[1:] + exact[:-1]) / 2, np.float32([65_520, -1e30, 1e-30]))
    values = np.concatenate([exact, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    with np.errstate(over="ignore"):
        assert narrowed(values).tobytes() == values.astype(np.float16).tobytes()
    assert not np.isfinite(narrowed(np.float32([np.nan, np.inf]))).any()
