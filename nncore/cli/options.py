"""Arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from nncore.errors import SettingError
from nncore.registry import get_backend
from nncore.settings import Settings, value_type
from nncore_jit.threads import set_threads
from nncore_spec import Backend

Command = Callable[..., None]

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file, or an ARPA file.")]
OutputOption = Annotated[
    Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to write the model.")
]
BackendOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="One of `nncore backends`. Default: NNCORE_BACKEND, or else auto."),
]
ThreadsOption = Annotated[int | None, typer.Option(min=1, help="CPU threads. Default: every core allowed.")]
MpiOption = Annotated[
    bool | None,
    typer.Option(
        "--mpi/--no-mpi", help="Be a rank of one MPI job, or work alone. Default: as the launcher says."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
QuietOption = Annotated[bool, typer.Option("--quiet", "-q", help="Print no progress.")]


def chosen_backend(name: str | None, threads: int | None) -> Backend:
    """The backend that `--backend` and `--threads` ask for."""
    backend = get_backend(name)
    set_threads(threads)
    if threads is not None:
        backend.set_threads(threads)
    return backend


def number_list(name: str, text: str, kind: Callable[[str], float]) -> tuple[float, ...]:
    """The value of an option that takes numbers separated by commas."""
    try:
        return tuple(kind(part) for part in text.split(",") if part.strip())
    except ValueError:
        raise SettingError(f"{name} must be numbers separated by commas, not {text!r}") from None


def with_signature(command: Command, parameters: list[inspect.Parameter]) -> Command:
    """Make typer see these parameters in place of the command's own."""
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def with_settings(
    settings: type[Settings], panel: str, show_defaults: bool = False
) -> Callable[[Command], Command]:
    """Give a command one option for each setting. Its `**settings` receives those that the user gave."""
    declared = {field.name: field for field in fields(settings)}
    lists = {name for name, field in declared.items() if get_origin(value_type(field)) is tuple}

    def option(name: str) -> inspect.Parameter:
        field = declared[name]
        kind, description = value_type(field), field.metadata["description"]
        if name in lists:
            kind, description = str, f"{description} Separate values with commas."
        if show_defaults and field.default is not None:
            description += f" Default: {field.default}."
        details = typer.Option(help=description, rich_help_panel=panel, show_default=False)
        annotation = Annotated[kind | None, details]  # type: ignore[valid-type]
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    def parsed(name: str, value: Any) -> Any:
        if name not in lists:
            return value
        return number_list(name, value, get_args(value_type(declared[name]))[0])

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            given = {
                name: value for name, value in values.items() if name not in declared or value is not None
            }
            command(**{name: parsed(name, value) for name, value in given.items()})

        own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        return with_signature(run, [*own, *map(option, declared)])

    return decorate
