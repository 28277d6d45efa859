import math
from functools import partial

import pytest

from nncore import CountModel, SettingError
from nncore.lm.selection import select
from tests.lm.tiny import CORPUS, SENTENCES, train, trained

OTHERS = ["shares fell", "the bank sees a loss", "shares rose in the bank"]
POOL = [OTHERS[0], SENTENCES[0], OTHERS[1], SENTENCES[9], SENTENCES[20], OTHERS[2]]


@pytest.fixture(scope="module")
def models():
    return trained("dense"), train(CORPUS[:60] + OTHERS * 50)


def test_the_difference_is_that_of_the_cross_entropies(models):
    entropies = [[math.log(score.perplexity) for score in model.scores(SENTENCES)] for model in models]
    found = [record.difference for record in select(*models, SENTENCES, max_difference=math.inf)]
    assert found == pytest.approx([own - other for own, other in zip(*entropies, strict=True)])


@pytest.mark.parametrize("own_kind", ["neural", "count"])
@pytest.mark.parametrize("other_kind", ["neural", "count", "count of characters"])
def test_junk_is_not_in_domain(own_kind, other_kind):
    def model(kind, lines):
        if kind == "neural":
            return train(lines)
        return CountModel.estimate(lines, order=3, tokenizer="whitespace" if kind == "count" else "chars")

    # Words seen once make the in-domain model expect unknown ones.
    own = model(own_kind, SENTENCES * 3 + [f"the cat sees pet{i}" for i in range(30)])
    other = model(other_kind, CORPUS[:60] + OTHERS * 300)
    junk = ["xqzv jkw qqq zzkj", "ставки на спорт", "qqq", "the zzkj wvx plmq xqzv"]
    assert [record.line for record in select(own, other, junk + SENTENCES[:2])] == SENTENCES[:2]


def test_in_domain_text_is_kept_in_its_own_order(models):
    wanted = [line for line in POOL if line in SENTENCES]
    assert [record.line for record in select(*models, iter(POOL))] == wanted
    assert [record.line for record in select(*models, POOL, keep=3)] == wanted
    assert [record.line for record in select(*models, POOL, keep=5, max_difference=0)] == wanted
    assert [record.line for record in select(*models, POOL, keep=99)] == POOL


@pytest.mark.parametrize("options", [{"keep": 0}, {"max_difference": math.nan}, {"unnormalised": True}])
def test_bad_options_are_refused(models, options):
    with pytest.raises(SettingError):
        list(select(*models, POOL, **options))


@pytest.mark.parametrize("train_on", [train, partial(CountModel.estimate, order=2)], ids=["neural", "count"])
def test_a_model_of_little_text_forgives_the_unknown_words_that_it_expects(train_on):
    own = train_on([f"the cat sees pet{i}" for i in range(40)])
    other = train_on(CORPUS + OTHERS * 100 + ["the cat sees rex"] * 9)
    pool = ["the cat sees rex", "shares rose in the bank"]
    assert [record.line for record in select(own, other, pool, keep=1)] == pool[:1]
