import json
import pickle

import pytest

from nncore import CountModel, IncrementalScorer
from nncore.io import lines as reading
from tests.lm.count.models import HELD_OUT, MAKERS, TRAIN, model_of
from tests.lm.count.texts import random_documents

LINES = [*HELD_OUT[:6], TRAIN[60], "", "w1 unheard <unk> w7"]


def walk(scorer, state, tokens):
    steps = []
    for token in tokens:
        steps.append(scorer.step(state, token))
        state = steps[-1].state
    return steps


@pytest.mark.parametrize("bos", [True, False])
@pytest.mark.parametrize("kind", MAKERS)
def test_steps_give_the_scores_of_whole_sentences(kind, bos):
    model = model_of(kind)
    scorer = IncrementalScorer(model)
    for scores in model.token_scores(LINES, bos):
        tokens, log_probs, oov = zip(*scores, strict=True)
        steps = walk(scorer, scorer.start(bos), tokens)
        assert [step.log_prob for step in steps] == pytest.approx(log_probs, abs=1e-5)
        assert tuple(step.oov for step in steps) == oov
        assert all(len(step.state) < max(2, scorer.order) for step in steps)


@pytest.mark.parametrize("kind", MAKERS)
def test_the_state_after_a_sentence_starts_the_next(kind):
    model = model_of(kind)
    scorer = IncrementalScorer(model)
    scores = [score for line in model.token_scores(LINES, document=bool(model.reach)) for score in line]
    steps = walk(scorer, scorer.start(), [score.token for score in scores])
    assert [step.log_prob for step in steps] == pytest.approx([score.log_prob for score in scores], abs=1e-5)
    assert (steps[-1].state == scorer.start()) == (not model.reach)


def line_totals(scorer, lines, bos, eos):
    """The sum of the steps through each line. Only a model with reach goes on from the line before."""
    state, totals = scorer.start(bos), []
    for line in lines:
        steps = walk(scorer, state, [*scorer.model.tokenizer.split(line), "</s>"])
        totals.append(sum(step.log_prob for step in steps[: None if eos else -1]))
        state = steps[-1].state if scorer.model.reach else scorer.start(bos)
    return totals


@pytest.mark.parametrize("eos", [True, False])
@pytest.mark.parametrize("bos", [True, False])
@pytest.mark.parametrize("kind", MAKERS)
def test_steps_add_up_to_the_scores_of_random_documents(kind, bos, eos, monkeypatch):
    model, documents = model_of(kind), random_documents(12)
    scorer = IncrementalScorer(model)
    stepped = [line_totals(scorer, lines, bos, eos) for lines in documents]
    records = [json.dumps({"text": "\n".join([*lines, ""])}) for lines in documents]
    assert model.log_probs(records, bos, eos, format="jsonl") == pytest.approx(
        list(map(sum, stepped)), abs=1e-4
    )
    monkeypatch.setattr(reading, "BLOCK_CHARACTERS", 20)
    for lines, totals in zip(documents, stepped, strict=True):
        assert model.log_probs(lines, bos, eos, document=bool(model.reach)) == pytest.approx(totals, abs=1e-4)
        assert model.log_prob(lines[0], bos, eos) == pytest.approx(totals[0], abs=1e-4)


def test_hypotheses_recombine_as_soon_as_their_difference_cannot_matter():
    scorer = IncrementalScorer(CountModel.estimate(["a b c", "d b c"], order=5))
    states = {
        text: walk(scorer, scorer.start(), text.split())[-1].state for text in ("a b", "c b", "b b", "a x")
    }
    assert [len(state) for state in states.values()] == [3, 1, 1, 0]
    assert len(set(states.values())) == 3
    assert [step.ngram_length for step in walk(scorer, scorer.start(), ["a", "b", "b", "c", "x"])] == [
        2,
        3,
        1,
        2,
        1,
    ]


def test_words_of_raw_text_go_through_the_tokenizer():
    model = model_of("chars")
    scorer = IncrementalScorer(model)
    first = scorer.step_word(scorer.start(), "W12")
    second = scorer.step_word(first.state, "w?")
    assert (first.oov, second.oov) == (False, True)
    total = first.log_prob + second.log_prob + scorer.end(second.state).log_prob
    assert total == pytest.approx(model.log_prob("w12 w?"))


def test_a_scorer_and_its_states_pickle(on_numpy):
    scorer = IncrementalScorer(model_of("mixed"))
    state = scorer.step(scorer.start(), "w1").state
    copy, copied_state = pickle.loads(pickle.dumps((scorer, state)))
    assert copy.step(copied_state, "w7").log_prob == pytest.approx(scorer.step(state, "w7").log_prob)


@pytest.mark.parametrize("kind", ["count", "neural", "mixed"])
def test_a_state_from_a_larger_model_is_an_error(kind):
    with pytest.raises((IndexError, ValueError)):
        IncrementalScorer(model_of(kind)).step((10**6,), "w1")
