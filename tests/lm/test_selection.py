import math

import pytest

from nncore import SettingError
from nncore.lm.selection import select
from tests.lm.tiny import CORPUS, SENTENCES, train, trained

OTHERS = ["shares fell", "the bank sees a loss", "shares rose in the bank"]
POOL = [OTHERS[0], SENTENCES[0], OTHERS[1], SENTENCES[9], SENTENCES[20], OTHERS[2]]


@pytest.fixture(scope="module")
def models():
    return trained("dense"), train(CORPUS[:60] + OTHERS * 50)


def test_the_difference_is_that_of_the_cross_entropies(models):
    entropies = [[math.log(score.perplexity) for score in model.scores(POOL)] for model in models]
    found = [record.difference for record in select(*models, POOL, max_difference=math.inf)]
    assert found == pytest.approx([own - other for own, other in zip(*entropies, strict=True)])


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
