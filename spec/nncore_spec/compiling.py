"""What all code that compiles CPU kernels shares: one folder and one lock."""

import os
import threading
from pathlib import Path

from platformdirs import user_cache_path

ENVIRONMENT_VARIABLE = "NNCORE_CACHE_DIR"

LOCK = threading.RLock()
"""Held while a kernel is compiled or loaded. A fork waits for it, or the child could never compile."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


def cache_folder(*parts: str) -> Path | None:
    """Where compiled kernels are kept. There is no such place for a user who has no home."""
    try:
        return Path(os.environ.get(ENVIRONMENT_VARIABLE) or user_cache_path("nncore"), *parts)
    except RuntimeError:
        return None
