import json

import pytest

import nncore
from nncore.lm import annotation
from tests.formats.test_stored_files import FOLDERS


@pytest.mark.filterwarnings("ignore::nncore.NncoreWarning")
def test_a_record_too_long_for_per_token_scores_is_refused_or_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(annotation, "MAX_DETAILED_TOKENS", 3)
    model, output = nncore.load(FOLDERS[0] / "count.nnc"), tmp_path / "out.jsonl"
    (path := tmp_path / "text.txt").write_text("a b\nc d e\nf\n")
    assert model.annotate(path, output).kept == 3
    with pytest.raises(nncore.InputError, match=r"line 2 has 4 tokens, .* at most 3 "):
        model.annotate(path, output, per_token=True)
    assert model.annotate(path, output, per_token=True, on_error="skip").skipped == 1
    details = [json.loads(line)["per_token"] for line in output.read_text().splitlines()]
    assert [[each["token"] for each in tokens] for tokens in details] == [["a", "b", "</s>"], ["f", "</s>"]]


def test_only_a_folder_needs_the_model_s_identity(tmp_path, monkeypatch):
    model, hashed = nncore.load(FOLDERS[0] / "count.nnc"), []
    monkeypatch.setattr("nncore.model.identity_of", lambda *parts: str(hashed.append(parts)))
    (path := tmp_path / "text.txt").write_text("a b\n")
    model.annotate(path, tmp_path / "out.jsonl")
    assert not hashed
    model.annotate(path, f"{tmp_path}/out/")
    assert len(hashed) == 1
