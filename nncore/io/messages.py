"""Standard error for messages and progress, which are never worth the loss of a run."""

import io
import sys
from contextlib import suppress
from typing import Any, TextIO, cast


class _LossyStream:
    """A text stream that drops what it cannot write."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def message_stream() -> TextIO:
    """Standard error, except that a full disk, a closed pipe or a lost terminal raises nothing."""
    return cast(TextIO, _LossyStream(sys.stderr))
