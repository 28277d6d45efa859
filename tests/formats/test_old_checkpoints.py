import json
import shutil
from pathlib import Path

import pytest

from nncore.errors import SettingError
from tests.formats.runs import outcome, prose, texts, train

pytestmark = [
    pytest.mark.usefixtures("on_numpy"),
    pytest.mark.filterwarnings("ignore:the model is no better than guessing"),
    pytest.mark.filterwarnings("ignore:left out 'shop_id'"),
]

UNBROKEN = {
    (path.parent.name, name): expected
    for path in sorted(Path(__file__).parent.glob("version-*/resumed.json"))
    for name, expected in json.loads(path.read_text()).items()
}


@pytest.fixture(autouse=True)
def one_step_at_a_time(monkeypatch):
    monkeypatch.setattr("nncore.training.loop.REPORT_SECONDS", 0)


@pytest.fixture
def checkpoint(version, name, tmp_path):
    return shutil.copy(Path(__file__).parent / version / f"{name}.checkpoint", tmp_path)


@pytest.mark.parametrize(("version", "name"), UNBROKEN)
def test_a_run_ends_as_it_would_have_even_if_it_is_interrupted_again(version, name, checkpoint):
    assert train(name, checkpoint, stop_at=4)[1] == 4
    model, first_step = train(name, checkpoint)
    assert first_step > 4
    assert outcome(model) == pytest.approx(UNBROKEN[version, name], rel=1e-4)


@pytest.mark.parametrize("version", ["version-1"])
@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("prose", {"data": prose(seed=1)}, "other data"),
        ("prose", {"preset": "best"}, "context=3"),
        ("prose", {"tokenizer": "words"}, "tokenizer=whitespace"),
        ("prose", {"softmax": "classes"}, "softmax=full"),
        ("numbered", {"data": texts(301, 12)}, "other data"),
        ("numbered", {"learning_rate": 0.1}, "learning_rate=0.004"),
        ("numbered", {"rare_boost": 0.4}, "rare_boost=0.0"),
    ],
)
def test_other_data_or_settings_are_refused(name, checkpoint, changes, message):
    with pytest.raises(SettingError, match=message):
        train(name, checkpoint, **changes)
