"""The `nncore` command."""

import contextlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import typer

from nncore.cli.commands import app
from nncore.cli.output import INTERRUPTED, printing_messages, say


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake gives one line on standard error."""
    # NumPy's idle BLAS threads would spin for 2²⁸ cycles as it is imported, and slow the start by a tenth.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # A stream that the caller has closed is None, and messages for it would then land among the results.
    streams = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = (stream or Path(os.devnull).open("w") for stream in streams)  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")  # On Windows too.
    with printing_messages():
        return _run(arguments)


def _run(arguments: Sequence[str] | None) -> int:
    try:
        # On Windows, typer would expand wildcards and variables in arguments, some of which are text.
        status = app(arguments, prog_name="nncore", standalone_mode=False, windows_expand_args=False)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except typer.Abort as error:  # This is how typer passes an EOFError on.
        say(f"nncore: an input ends too early: {error.__cause__}")
        return 1
    except typer.TyperException as error:
        message = error.format_message()
        if message.startswith("Usage:"):  # A group that is given no command answers with its help.
            print(message, file=sys.stderr)
        else:
            say(f"nncore: {message}{'' if message.endswith(('.', '?')) else '.'} See --help.")
        return error.exit_code
    except MemoryError as error:
        say(f"nncore: out of memory: {error}".removesuffix(": "))
        return 1
    except OSError as error:
        # Readers and writers of files explain their own errors, so this is a full disk or a closed pipe.
        if not isinstance(error, BrokenPipeError):
            say(f"nncore: {error.strerror or error}" + (f": {error.filename}" if error.filename else ""))
        with contextlib.suppress(OSError):
            sys.stdout.close()  # Or Python would try to flush it again as it exits.
        return 1
    except Exception as error:
        from nncore.errors import (
            NncoreError,
            NncoreWarning,
        )  # They bring in NumPy, which --help does not need.

        if not isinstance(error, NncoreError | NncoreWarning):  # PYTHONWARNINGS=error raises the latter.
            raise
        say(f"nncore: {error}")
        return 1
    return int(status or 0)
