"""Options that go together, declared once as the fields of a dataclass."""

import functools
import inspect
from dataclasses import dataclass, is_dataclass
from typing import Any

from nncore.cli.options import BackendOption, Command, ThreadsOption, chosen_backend, with_signature
from nncore_jit.threads import set_threads
from nncore_spec import Backend


def with_groups(command: Command) -> Command:
    """Give a command one option for each field of each parameter whose type is a dataclass."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{member: values.pop(member) for member in members[name]})
        command(**values)

    expanded = [p for name in own for p in members.get(name, {name: own[name]}).values()]
    return with_signature(
        run, [p if p.kind is p.VAR_KEYWORD else p.replace(kind=p.KEYWORD_ONLY) for p in expanded]
    )


@dataclass(frozen=True)
class Hardware:
    backend: BackendOption = None
    threads: ThreadsOption = None

    def chosen(self) -> Backend | None:
        """The backend asked for, or None if neither option was given, so that a count model starts none."""
        if self.backend is None and self.threads is None:
            set_threads(None)
            return None
        return chosen_backend(self.backend, self.threads)
