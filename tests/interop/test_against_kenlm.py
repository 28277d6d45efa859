"""Comparisons with KenLM's `lmplz` and Python module, and a run under a client of theirs."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from nncore import CountModel
from nncore.interop import kenlm as ours
from tests.lm.count.texts import arpa_entries, random_lines

pytestmark = pytest.mark.slow


@pytest.mark.skipif(not shutil.which("lmplz"), reason="needs KenLM's lmplz on the PATH")
@pytest.mark.parametrize("prune", [(0,), (0, 0), (0, 0, 0, 0, 0), (0, 1, 1, 2)])
@pytest.mark.parametrize("size", [3, 40, 3000])
def test_the_estimate_is_that_of_lmplz(tmp_path, size, prune):
    lines = random_lines(size, seed=size)
    options = ["-o", len(prune), "-S", "50M", "-T", tmp_path, "--discount_fallback", "--prune", *prune]
    command = ["lmplz", "--arpa", tmp_path / "theirs", *options]
    subprocess.run(list(map(str, command)), input="\n".join([*lines, ""]), text=True, check=True)
    CountModel.estimate(lines, order=len(prune), prune=prune).save_arpa(tmp_path / "ours")
    expected, written = arpa_entries(tmp_path / "theirs"), arpa_entries(tmp_path / "ours")
    expected["<s>"] = (-99, *expected["<s>"][1:])
    assert written.keys() == expected.keys()
    for ngram, values in expected.items():
        assert written[ngram] == pytest.approx(values, abs=1e-5), ngram


@pytest.mark.parametrize("prune", [(), (0, 1)])
def test_kenlm_gives_the_same_scores_and_states(tmp_path, prune):
    theirs, path = pytest.importorskip("kenlm"), str(tmp_path / "a.arpa")
    CountModel.estimate([*random_lines(2000), "w1 <unk> w7"], prune=prune).save(path)

    def walk(module, bos):
        model, scores, states = module.Model(path), [], []
        for line in [*random_lines(200, seed=1), "w1 unheard w7"]:
            scores += [*model.full_scores(line, bos), (model.score(line, bos), 0, 0)]
            states.append(module.State())
            (model.BeginSentenceWrite if bos else model.NullContextWrite)(states[-1])
            for word in line.split():
                states.append(module.State())
                model.BaseScore(states[-2], word, states[-1])
        first_equal = {}
        return np.array(scores), [first_equal.setdefault(state, i) for i, state in enumerate(states)]

    for bos in (True, False):
        (scores, states), (expected_scores, expected_states) = walk(ours, bos), walk(theirs, bos)
        np.testing.assert_allclose(scores, expected_scores, atol=1e-4)
        assert states == expected_states


def test_pyctcdecode_follows_the_language_model(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kenlm", ours)
    pyctcdecode = pytest.importorskip("pyctcdecode")
    CountModel.estimate(["a cat sat", "a cot"] * 5, order=3).save(tmp_path / "a.arpa")
    labels = ["", " ", *"acost"]
    probs = np.full((9, len(labels)), 0.001)
    probs[range(9), [labels.index(letter) for letter in "a cot sat"]] = 0.55
    probs[3, labels.index("a")] = 0.45
    assert pyctcdecode.build_ctcdecoder(labels).decode(np.log(probs)) == "a cot sat"
    decoder = pyctcdecode.build_ctcdecoder(labels, str(tmp_path / "a.arpa"))
    assert decoder.decode(np.log(probs)) == "a cat sat"
