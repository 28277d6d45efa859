import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from nncore_backends.numba import build
from nncore_backends.numba.machine.pool import POOL


@pytest.fixture
def backend():
    threads = POOL.threads
    yield build()
    POOL.threads = threads


@pytest.fixture
def python():
    """Run a script in a new interpreter, with `backend` and `np` defined. Settings go to its environment."""

    def run(script, **settings):
        start = "import numpy as np\nfrom nncore_backends.numba import build\nbackend = build()\n"
        done = subprocess.run(
            [sys.executable, "-c", start + textwrap.dedent(script)],
            env=os.environ | {name: str(value) for name, value in settings.items()},
            capture_output=True,
            text=True,
            timeout=600,
            cwd=Path(__file__).parents[3],
        )
        assert done.returncode == 0, done.stderr
        return done

    return run
