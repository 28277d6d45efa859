import sys
import time

NNCORE = [sys.executable, "-m", "nncore"]


def wait_for(condition, process, seconds=120):
    """Wait until `condition()` holds, while the process is still running."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, "the process ended too early"
        assert time.monotonic() < deadline
        time.sleep(0.005)
