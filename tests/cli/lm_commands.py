"""Fixtures that run `nncore` in this process, in a folder with a corpus and a model."""

from typing import NamedTuple

import pytest

from nncore.cli import main
from tests.lm.tiny import CORPUS, trained


class Result(NamedTuple):
    status: int
    lines: list[str]
    message: str

    def is_refusal(self, cause):
        return self.status != 0 and self.message.count("\n") == 1 and cause in self.message


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NNCORE_BACKEND", "numpy")
    (tmp_path / "corpus.txt").write_text("\n".join(CORPUS))
    trained("fast").save("fast.nnc")

    def run(command, *more):
        status = main([*command.split(), *more])
        out, message = capsys.readouterr()
        return Result(status, out.split("\n")[:-1], message)

    return run
