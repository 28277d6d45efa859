"""Prints results on standard output and messages on standard error."""

import json
import math
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, suppress
from typing import Any

from nncore.io.messages import message_stream

CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f]")

INTERRUPTED = 130
"""The exit status after Ctrl-C."""


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot steer the terminal or break a line.

    >>> print(printable("red\\x1b[31m"))
    red\\x1b[31m
    """
    return CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], text)


def say(message: str) -> None:
    """Print one line on standard error."""
    print(printable(message), file=sys.stderr)


@contextmanager
def printing_messages() -> Iterator[None]:
    """Print each distinct warning as one line, and let no failure of standard error stop a command."""
    shown: set[str] = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            say(" ".join(["nncore: warning:", *str(message).splitlines()]))

    try:
        with redirect_stderr(message_stream()), warnings.catch_warnings():
            warnings.showwarning = show
            yield
    finally:
        try:
            sys.stderr.flush()
        except OSError:
            with suppress(OSError):
                sys.stderr.close()  # Or Python would flush it again as it exits, and change the status.


def print_facts(facts: Mapping[str, Any], as_json: bool, indent: str = "") -> None:
    """Print names and values as aligned lines, or as one JSON object."""
    if as_json:
        print(json.dumps(_json_value(facts)))
        return
    width = max(map(len, facts), default=0)
    for name, value in facts.items():
        if isinstance(value, Mapping):
            print(printable(f"{indent}{name}"))
            print_facts(value, as_json, indent + "  ")
        else:
            print(printable(f"{indent}{name:{width}}  {_in_words(value)}"))


def print_figures(labels: Mapping[str, Any]) -> None:
    """Print a table of each label's `LabelFigures`."""
    print("\nprecision  recall      f1  examples  label")
    for label, of in labels.items():
        print(f"{of.precision:9.4f}  {of.recall:6.4f}  {of.f1:6.4f}  {of.examples:8}  {printable(label)}")


def _in_words(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_in_words, value)) or "none"
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _json_value(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, Mapping):
        return {name: _json_value(member) for name, member in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
