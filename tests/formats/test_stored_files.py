import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import nncore
from nncore.io import model_file
from nncore.model import KINDS
from tests.formats.samples import outputs, train_net

pytestmark = pytest.mark.usefixtures("on_numpy")

FOLDERS = [Path(__file__).parent / f"version-{n}" for n in range(1, model_file.FORMAT_VERSION + 1)]


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


def expected(folder):
    parts = (json.loads(path.read_text()) for path in folder.glob("expected*.json"))
    return {name: values for part in parts for name, values in part.items()}


def test_stored_models_give_what_they_gave_when_written(folder):
    for name in expected(folder).keys() - {"checkpoint"}:
        model = nncore.load(folder / f"{name}.nnc")
        np.testing.assert_allclose(outputs(name, model), expected(folder)[name], rtol=1e-4, err_msg=name)


def test_a_stored_checkpoint_resumes(folder, tmp_path):
    path = Path(shutil.copy(folder / "run.checkpoint", tmp_path))
    np.testing.assert_allclose(train_net(path), expected(folder)["checkpoint"], rtol=1e-5)


def test_every_kind_of_model_has_a_stored_file():
    assert {model_file.read(path).kind for path in FOLDERS[-1].glob("*.nnc")} == KINDS.keys()
