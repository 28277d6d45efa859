"""What the warm-up at a first call costs and changes. `tests/test_warm_up.py` checks what it compiles."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

import nncore
from nncore import CountModel, nn
from nncore.cli import main
from nncore.lm.neural.network import NgramNet
from tests.lm.tiny import CORPUS, SENTENCES, train

pytestmark = pytest.mark.usefixtures("on_numpy")


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    """The key of each warm-up. The cache remembers none of them, as if it could not be written."""
    asked = []
    monkeypatch.setattr(nncore.model, "compile_ahead", lambda key, exercise: (asked.append(key), exercise()))
    return asked


def test_count_models_of_other_texts_share_a_warm_up(keys):
    for lines in 3, 50:
        CountModel.estimate(CORPUS[:lines]).log_prob("the cat")
    CountModel.estimate(CORPUS, tokenizer="chars").log_prob("the cat")
    CountModel.estimate(CORPUS, order=2).log_prob("the cat")
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3


def test_nets_that_differ_only_in_their_weights_share_a_warm_up(keys):
    for changes in {"seed": 1}, {"seed": 2}, {"hidden_size": 8}:
        train(max_steps=2, **changes).log_prob("the cat")
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize("command", ["next", "generate", "eval", "score", "filter", "select"])
def test_a_command_compiles_only_for_its_own_job(command, keys, tmp_path):
    model, text = str(tmp_path / "model.nnc"), tmp_path / "text.txt"
    CountModel.estimate(CORPUS).save(model)
    text.write_text("the cat\n")
    rest = {"next": [], "generate": [], "filter": [text, "--max-perplexity=9"], "select": [model, text]}
    assert main(["lm", command, model, *map(str, rest.get(command, [text]))]) == 0
    assert keys == []


@pytest.mark.parametrize("backend", ["numpy", "reference"])
def test_a_backend_without_kernels_computes_only_a_few_rows(backend):
    model = train(max_steps=1, backend=backend)
    with mock.patch.object(NgramNet, "hidden", autospec=True, side_effect=NgramNet.hidden) as hidden:
        model.scores([])
    assert 0 < sum(call.args[1].shape[0] for call in hidden.call_args_list) <= 4


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_the_training_step_of_another_net_changes_no_score_and_loses_no_random_numbers(backend):
    with nncore.use_backend(backend):
        model = pickle.loads(pickle.dumps(train(max_steps=2, dropout=0.5)))
        texts = [" ".join(CORPUS[:lines]) for lines in (1, 8, 50)]
        expected = list(map(pickle.loads(pickle.dumps(model)).log_prob, texts))
    with nn.Clock().step() as step:
        assert list(map(model.log_prob, texts)) == expected
    assert step.streams_taken == 0


def test_first_calls_from_many_threads_give_the_results_of_a_model_that_was_not_warmed(keys):
    def results(model, line):
        return model.log_prob(line), model.next_words(line), model.generate(seed=1)

    for model in train(max_steps=2), CountModel.estimate(CORPUS):
        cold = pickle.loads(pickle.dumps(model)).without_warm_up()
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(results, [model] * len(SENTENCES), SENTENCES))
        assert found == [results(cold, line) for line in SENTENCES]
    assert len(set(keys)) == 2


@pytest.mark.parametrize("others", [[], ["0 <unk>", "-inf a"], ["-1 \U0010fffd"]])
def test_an_arpa_file_with_hardly_any_words_is_warmed(others, keys, tmp_path):
    entries = "\n".join(["-99 <s>", "-2 </s>", *others])
    path = tmp_path / "odd.arpa"
    path.write_text(f"\\data\\\nngram 1={2 + len(others)}\n\n\\1-grams:\n{entries}\n\\end\\\n", "utf-8")
    assert nncore.load(path).log_prob("") == pytest.approx(-2 * math.log(10))
    assert len(keys) == 1
