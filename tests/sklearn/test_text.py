import pickle

import numpy as np
import pytest

from tests.classify.examples import pairs
from tests.classify.tables.test_tables import NEW, TRAIN

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("on_numpy")]

TEXTS, LABELS = map(list, zip(*((text, label) for text, [label] in pairs(120)), strict=True))


@pytest.fixture
def estimator():
    """Imported here, so that collecting the quick tests needs no scikit-learn."""
    from nncore.sklearn import TextClassifier

    return TextClassifier(epochs=8, batch_size=16)


def test_raw_strings_in_a_pipeline_a_search_and_cross_validation(estimator):
    from sklearn.model_selection import GridSearchCV, cross_val_score
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import FunctionTransformer

    pipeline = Pipeline([("upper", FunctionTransformer(np.char.upper)), ("net", estimator)])
    search = GridSearchCV(pipeline, {"net__word_ngrams": [1, 3]}, cv=2, scoring="neg_log_loss")
    search.fit(TEXTS, LABELS)
    assert search.best_estimator_[-1].model_.settings.word_ngrams == search.best_params_["net__word_ngrams"]
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert cross_val_score(estimator, TEXTS, LABELS, cv=2).min() > 0.9


def test_classes_keep_their_type_and_order_and_survive_pickling(estimator):
    y = 10 - 4 * np.unique(LABELS, return_inverse=True)[1]
    fitted = pickle.loads(pickle.dumps(estimator.set_params(class_weight={10: 2}).fit(TEXTS, y)))
    assert fitted.classes_.tolist() == sorted(set(y))
    assert (fitted.classes_[fitted.predict_proba(TEXTS).argmax(1)] == y).mean() > 0.95
    assert fitted.predict(TEXTS[:2]).dtype == y.dtype


def test_strings_are_never_taken_for_a_file_s_lines(estimator):
    texts = ['{"text": 1}', "a,b\nc,d", "", None, "007"]
    assert estimator.fit(TEXTS, LABELS).predict(texts).shape == (5,)
    with pytest.raises(TypeError):
        estimator.predict("one text")


def test_a_matrix_of_labels_with_an_unused_one(estimator):
    y = np.array([[label == name for name in ["unused", *sorted(set(LABELS))]] for label in LABELS], int)
    assert (estimator.fit(TEXTS, y).predict(TEXTS) == y).all(1).mean() > 0.9


def test_a_frame_and_its_values_give_the_same_answers(estimator):
    from sklearn.model_selection import cross_val_score

    pandas = pytest.importorskip("pandas")
    frame, new = pandas.DataFrame(TRAIN), pandas.DataFrame(NEW).drop(columns="label")
    y = frame.pop("label")
    estimator.set_params(learning_rate=0.02).fit(frame, y)
    assert estimator.feature_names_in_.tolist() == list(frame)
    assert (estimator.predict_proba(frame[list(frame)[::-1]]) == estimator.predict_proba(frame)).all()
    expected = estimator.predict_proba(new)
    np.testing.assert_array_equal(estimator.predict_proba(new.iloc[:, ::-1]), expected)
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_array_equal(estimator.predict_proba(new.to_numpy()), expected)
    assert cross_val_score(estimator, frame, y, cv=2).min() > 0.9


@pytest.mark.filterwarnings("ignore:the label follows from 'size' alone")
def test_an_input_called_label_is_not_lost_in_silence(estimator):
    rows = [{"label": "ab"[i % 2], "size": i % 3} for i in range(60)]
    with pytest.warns(UserWarning, match="left out 'label'"):
        estimator.fit(rows, np.arange(60) % 3)
