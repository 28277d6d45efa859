"""The tree of commands. Only the one that is called is imported, and its help is plain text."""

import gc
import pkgutil
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

COMMANDS = {
    "lm": ("nncore.cli.lm:app", "Train language models, and score, filter or generate text."),
    "classify": ("nncore.cli.classify:app", "Train and use classifiers of texts and tables."),
    "tag": ("nncore.cli.tag:app", "Train and use taggers of words and spans."),
    "vectors": ("nncore.cli.vectors:app", "Export and explore a model's word vectors."),
    "info": ("nncore.cli.facts:info", "Describe a model file."),
    "backends": ("nncore.cli.facts:backends", "List the backends, and say which can run here."),
    "conform": ("nncore.cli.conform:conform", "Check a backend against the op specification."),
    "bench": ("nncore.cli.conform:bench", "Time each op of a backend."),
    "lectures": ("nncore.cli.lectures:lectures", "Run the lectures' worked examples."),
}
"""Where each command or group is defined, and its line in `nncore --help`."""
SHORTCUTS = {
    ("lm", "score"): "nncore.cli.lm_scoring:score",
    ("lm", "filter"): "nncore.cli.lm_scoring:filter_records",
    ("lm", "select"): "nncore.cli.lm_scoring:select",
}
"""Commands that start sooner without their group, which imports all that training needs."""
STYLE: dict[str, Any] = {
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,  # Rich's tables cut long option names short, and double the time.
    "context_settings": {"help_option_names": ["-h", "--help"], "max_content_width": 120},
}


class _SectionedCommand(TyperCommand):
    """Plain help that keeps the options under the titles of their panels."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                title = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


class _LazyGroup(TyperGroup):
    """Lists a placeholder for each command, and imports the real one when it is called."""

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        assert name is not None
        definition, holder = _definition(name, rest[0] if rest else ""), typer.Typer(**STYLE)
        if isinstance(definition, typer.Typer):
            for command in definition.registered_commands:
                command.cls = _SectionedCommand
                command.short_help = str(command.callback.__doc__).partition("\n\n")[0]  # Or it is cut off.
            holder.add_typer(definition, name=name)
        else:
            holder.command(name, cls=_SectionedCommand)(definition)
        return name, typer.main.get_group(holder).commands[name], rest


def _definition(name: str, member: str) -> Any:
    """A command or a group. If the `member` to call is known, the group has no other for typer to build."""
    if shortcut := SHORTCUTS.get((name, member)):
        return _group_of(member, _import_command(shortcut))
    whole = _import_command(COMMANDS[name][0])
    for command in getattr(whole, "registered_commands", ()):
        if member == (command.name or command.callback.__name__):
            return _group_of(member, command.callback)
    return whole


def _group_of(name: str, command: Any) -> typer.Typer:
    group = typer.Typer()
    group.command(name)(command)
    return group


def _import_command(name: str) -> Any:
    """Modules last as long as the process, so the garbage collector need never look through them."""
    gc.disable()
    try:
        return pkgutil.resolve_name(name)
    finally:
        gc.freeze()
        gc.enable()


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"nncore {version('nncore-nlp')}")
        raise typer.Exit


app = typer.Typer(cls=_LazyGroup, no_args_is_help=True, **STYLE)
for _name, (_, _summary) in COMMANDS.items():
    app.command(_name, short_help=_summary)(lambda: None)


@app.callback()
def nncore(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Train and run feedforward NLP models. Each command has its own --help."""
