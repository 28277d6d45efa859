import copy
import math
import os
import pickle

import pytest

from nncore.interop import kenlm
from nncore.lm.count.arpa import KENLM_BINARY
from tests.lm.count.models import HELD_OUT, model_of
from tests.lm.count.texts import arpa_text, random_documents

pytestmark = pytest.mark.usefixtures("on_numpy")


@pytest.fixture
def opened(tmp_path):
    def opened(kind, name="model"):
        model_of(kind).save(tmp_path / name)
        return kenlm.Model(str(tmp_path / name))

    return opened


@pytest.mark.parametrize("kind", ["count", "neural", "mixed", "chars"])
def test_every_way_to_score_agrees_in_base_ten(opened, kind):
    model, line = opened(kind), f"{HELD_OUT[0]} w1 unheard"
    report = model_of(kind).evaluate([line])
    # A count model has KenLM's numbers, which leave out the spelling of unseen words.
    perplexity = report.perplexity if kind in ("count", "chars") else report.perplexity_with_spelling
    expected = -report.tokens * math.log10(perplexity)
    assert model.score(line) == model.score(line.replace(" ", "\n").encode()) == pytest.approx(expected)
    assert model.perplexity(line) == pytest.approx(10 ** (-expected / (len(line.split()) + 1)))
    log_probs, _, oov = zip(*model.full_scores(line), strict=True)
    assert sum(log_probs) == pytest.approx(expected)
    assert oov == (*(word not in model for word in line.split()), False)
    assert oov[-3:] == (False, True, False)

    state, following = kenlm.State(), kenlm.State()
    model.BeginSentenceWrite(state)
    for word, log_prob in zip([*line.split(), "</s>"], log_probs, strict=True):
        assert model.BaseScore(state, word, following) == log_prob
        state, following = following, state


@pytest.mark.parametrize("kind", ["count", "neural", "chars"])
def test_fragments_and_written_markers(opened, kind):
    model = opened(kind)
    fragment = model_of(kind).log_prob("w1 w7", bos=False, eos=False) / math.log(10)
    assert model.score("w1 w7", bos=False, eos=False) == pytest.approx(fragment)
    assert sum(score[0] for score in model.full_scores("w1 w7", False, False)) == pytest.approx(fragment)
    assert model.score("<s> w1 w7 </s>", bos=False, eos=False) == pytest.approx(model.score("w1 w7"))


@pytest.mark.parametrize("bos", [True, False])
@pytest.mark.parametrize("kind", ["document", "mixed-document"])
def test_written_ends_join_the_lines_of_a_document(opened, kind, bos):
    model = opened(kind)
    for lines in random_documents(12):
        expected = sum(model_of(kind).log_probs(lines, bos, document=True)) / math.log(10)
        assert model.score(" </s> ".join(lines), bos) == pytest.approx(expected, abs=1e-4)


def test_the_space_after_an_unknown_character_is_scored(opened):
    model = opened("chars")
    assert sum(score[0] for score in model.full_scores("w? w1")) == pytest.approx(model.score("w? w1"))


def test_states_compare_hash_and_copy(opened):
    model, state = opened("count"), kenlm.State()
    model.BeginSentenceWrite(state)
    start = copy.copy(state)
    assert len({state, start, state.__copy__(), copy.deepcopy(state), kenlm.State()}) == 2
    model.NullContextWrite(state)
    assert state == kenlm.State() != start
    assert (state < start) != (start < state)


def test_the_facts_of_an_arpa_file(opened, tmp_path):
    model = opened("count", "a.arpa")
    assert (model.order, model.path) == (4, os.fsencode(tmp_path / "a.arpa"))
    assert repr(model) == "<Model from a.arpa>"
    assert [word in model for word in ("w1", b"w1", "<s>", "</s>", "<unk>", "")] == [True] * 4 + [False] * 2
    config = kenlm.Config()
    config.load_method = kenlm.LoadMethod.LAZY
    for other in (pickle.loads(pickle.dumps(model)), kenlm.Model(model.path, config)):
        assert other.score("w1 w7") == model.score("w1 w7")


def test_what_cannot_be_opened_is_an_os_error(tmp_path):
    (tmp_path / "lm.binary").write_bytes(KENLM_BINARY + bytes(100))
    with pytest.raises(OSError, match="use the ARPA file"):
        kenlm.Model(tmp_path / "lm.binary")
    with pytest.raises(OSError, match="No such file"):
        kenlm.Model(tmp_path / "missing.arpa")


def test_the_older_name_of_model_is_there():
    assert kenlm.LanguageModel is kenlm.Model


@pytest.mark.parametrize(("bos", "lengths"), [(False, [1, 2]), (True, [2, 3])])
def test_a_suffix_that_pruning_removed_counts_in_the_length(tmp_path, monkeypatch, bos, lengths):
    monkeypatch.setattr("nncore_jit.threads._limit", 2)
    entries = dict.fromkeys(["<unk>", "<s>", "</s>", "a", "b", "<s> a", "<s> a b"], (-1,))
    (tmp_path / "pruned.arpa").write_text(arpa_text(entries))
    scores = kenlm.Model(tmp_path / "pruned.arpa").full_scores("a b", bos=bos, eos=False)
    assert [length for _, length, _ in scores] == lengths
