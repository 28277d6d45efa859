import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from nncore_backends.numba import build
from nncore_backends.numba.machine.pool import POOL

START = """
import numpy as np
import nncore_backends.numba
nncore_backends.numba.ops.base.SMALLEST_LAUNCHED = 0
backend = nncore_backends.numba.build()
"""


@pytest.fixture
def backend(monkeypatch):
    """The backend, with kernels even for the small arrays that it would leave to NumPy."""
    monkeypatch.setattr("nncore_backends.numba.ops.base.SMALLEST_LAUNCHED", 0)
    threads = POOL.threads
    yield build()
    POOL.threads = threads


@pytest.fixture
def python():
    """Run a script in a new interpreter, with `backend` and `np` defined. Settings go to its environment.

    The code in `before` runs ahead of the backend's import.
    """

    def run(script, before="", **settings):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(before) + START + textwrap.dedent(script)],
            env=os.environ | {name: str(value) for name, value in settings.items()},
            capture_output=True,
            text=True,
            timeout=600,
            cwd=Path(__file__).parents[3],
        )
        assert done.returncode == 0, done.stderr
        return done

    return run
