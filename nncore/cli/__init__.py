"""The `nncore` command."""

import contextlib
import io
import sys
from collections.abc import Sequence

import typer

from nncore.cli import classify, conform, facts, lectures, lm, vectors
from nncore.cli.output import say
from nncore_spec import NncoreError

app = typer.Typer(
    help="Train and run feedforward NLP models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(lm.app, name="lm")
app.add_typer(classify.app, name="classify")
app.add_typer(vectors.app, name="vectors")
for command in (facts.info, facts.backends, conform.conform, conform.bench, lectures.lectures):
    app.command()(command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake gives one line on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status = app(arguments, prog_name="nncore", standalone_mode=False)
        sys.stdout.flush()
    except NncoreError as error:
        say(f"nncore: {error}")
        return 1
    except typer.TyperException as error:
        if message := error.format_message():  # It is empty when the help has been printed instead.
            say(f"nncore: {message} See --help.")
        return error.exit_code
    except MemoryError as error:
        say(f"nncore: out of memory: {error}")
        return 1
    except OSError as error:
        # Readers and writers of files explain their own errors, so this is a full disk or a closed pipe.
        if not isinstance(error, BrokenPipeError):
            say(f"nncore: {error.strerror}" + (f": {error.filename}" if error.filename else ""))
        with contextlib.suppress(OSError):
            sys.stdout.close()  # Or Python would try to flush it again as it exits.
        return 1
    return int(status or 0)
