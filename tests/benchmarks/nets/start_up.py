"""Whole processes: importing, asking for help, and a first result."""

import os
import subprocess
import sys

from tests.benchmarks.nets.timing import Row, seconds

FIRST_STEP = "import nncore; nncore.nn.Dense(3, 2)([[1, 2, 3]]).sum().backward()"
TORCH_FIRST_STEP = "import torch; torch.nn.Linear(3, 2)(torch.ones(1, 3)).sum().backward()"
EMPTY_TYPER_COMMAND = "import typer; typer.run(lambda: None)"


def process(*arguments):
    """An installed package has its bytecode, so this one is allowed to write its own."""
    command, environment = [sys.executable, *arguments], {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    return seconds(lambda: subprocess.run(command, env=environment, check=True, capture_output=True))


def rows():
    yield Row("`import nncore`, against an empty program", process("-c", "import nncore"), process("-c", ""))
    yield Row(
        "A first backward pass, against PyTorch",
        *(process("-c", code) for code in (FIRST_STEP, TORCH_FIRST_STEP)),
    )
    floor = process("-c", EMPTY_TYPER_COMMAND, "--help")
    for command in ("--help", "lm train --help"):
        yield Row(
            f"`nncore {command}`, against an empty typer command",
            process("-m", "nncore", *command.split()),
            floor,
        )
