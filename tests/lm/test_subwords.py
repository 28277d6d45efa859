import io
import pickle
import sys

import pytest

import nncore
from nncore import InputError, SettingError
from nncore.text import subwords
from tests.lm.tiny import CORPUS, SENTENCES, train


@pytest.fixture(scope="module")
def model():
    return train(iter(CORPUS), tokenizer="sentencepiece", pieces=32)


@pytest.mark.slow
def test_a_trained_tokenizer_covers_unseen_words_and_is_stored(model, tmp_path):
    assert len(model.vocabulary) <= 32
    assert [score.oov for score in model.scores(["the catfish", "the <unk> cat", "the 猫", "\ud83d"])] == [
        0,
        1,
        1,
        1,
    ]
    model.save(tmp_path / "model")
    with nncore.use_backend("numpy"):
        for copy in (nncore.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
            assert copy.log_probs(SENTENCES) == model.log_probs(SENTENCES)


@pytest.mark.slow
def test_pieces_join_into_text_and_follow_the_rule_for_spaces(model):
    tokenizer = model.tokenizer
    assert (
        tokenizer.join(tokenizer.split("<s> the\u00a0catfish\u2009 <unk> sees")) == "the catfish <unk> sees"
    )
    assert model.generate("the cat", seed=0).startswith("the cat")


@pytest.mark.slow
def test_the_same_text_gives_the_same_tokenizer_and_further_training_keeps_it(model):
    assert train(tokenizer="sentencepiece", pieces=32, max_steps=1).tokenizer == model.tokenizer
    assert train(["other text"], start_from=model, max_steps=1).tokenizer == model.tokenizer


@pytest.mark.slow
def test_an_existing_model_splits_as_sentencepiece_does(tmp_path):
    import sentencepiece

    file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=file,
        model_type="bpe",
        vocab_size=300,
        byte_fallback=True,
        minloglevel=2,
    )
    (tmp_path / "bpe.model").write_bytes(file.getvalue())
    model, text = train(sentencepiece=tmp_path / "bpe.model", max_steps=1), "the ﬁsh sees 猫"
    theirs = sentencepiece.SentencePieceProcessor(model_proto=file.getvalue())
    assert model.tokenizer.split(text) == theirs.encode(text, out_type=str)
    assert (len(model.vocabulary), next(model.scores([text])).oov) == (299, 0)


@pytest.mark.slow
def test_mistakes_name_their_cause(tmp_path):
    for content in ("", "not a model"):
        (tmp_path / "bad").write_text(content)
        with pytest.raises(InputError, match="bad is not a SentencePiece model"):
            train(sentencepiece=tmp_path / "bad")
    with pytest.raises(SettingError, match="raise pieces"):
        train(tokenizer="sentencepiece", pieces=16)
    with pytest.raises(InputError, match="no words"):
        train([""], tokenizer="sentencepiece")


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(SettingError, match="`subword` extra"):
        train(tokenizer="sentencepiece")


def test_a_large_corpus_is_sampled_evenly(monkeypatch):
    monkeypatch.setattr(subwords, "SAMPLE_CHARACTERS", 30)
    assert subwords._even_sample(f"{i:02}" for i in range(100)) == [f"{i:02}" for i in range(0, 100, 8)]
