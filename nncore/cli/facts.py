"""`nncore info` and `nncore backends`."""

import json
from dataclasses import asdict

from nncore import registry
from nncore.cli.options import JsonOption, ModelArgument
from nncore.cli.output import print_facts, printable
from nncore.model import load
from nncore_spec import BackendUnavailableError


def info(model: ModelArgument, as_json: JsonOption = False) -> None:
    """Describe a model file."""
    # Describing computes nothing, so the backend that starts fastest will do.
    print_facts(load(model, "numpy").describe(), as_json)


def backends(as_json: JsonOption = False) -> None:
    """List the backends, with the reason for each that cannot run. A star marks the one in force."""
    statuses, problem = registry.installed().statuses(), None
    try:
        selected = registry.get_backend().name
    except BackendUnavailableError as error:
        selected, problem = None, error
    if as_json:
        print(json.dumps([{**asdict(status), "selected": status.name == selected} for status in statuses]))
    else:
        width = max(len(status.name) for status in statuses)
        for status in statuses:
            mark = "*" if status.name == selected else " "
            state = "ready" if status.available else "unavailable"
            detail = status.detail.removeprefix(f"backend {status.name!r}: ")
            print(printable(f"{mark} {status.name:{width}}  {state:11}  {detail}"))
    if problem is not None:
        raise problem
