import pickle

import numpy as np
import pytest

import nncore
from tests.classify.examples import pairs, rings

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:the loss was still falling")]


@pytest.fixture
def estimators():
    """Imported here, so that collecting the quick tests needs no scikit-learn."""
    import nncore.sklearn

    return nncore.sklearn


@pytest.fixture
def table():
    x, y = rings(400)
    return (x - x.mean(0)) / x.std(0), y


def as_sparse(x):
    from scipy.sparse import csr_array

    return csr_array(x)


@pytest.mark.parametrize("name", ["MLPClassifier", "Perceptron"])
def test_scikit_learn_s_own_checks(estimators, name):
    from sklearn.utils.estimator_checks import check_estimator

    results = check_estimator(getattr(estimators, name)(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_a_pipeline_of_sparse_text_in_a_parallel_grid_search(estimators):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline

    texts, labels = zip(*((text, labels[0]) for text, labels in pairs(90)), strict=True)
    pipeline = make_pipeline(TfidfVectorizer(), estimators.MLPClassifier(16, max_iter=40, random_state=0))
    grid = {"mlpclassifier__learning_rate_init": [1e-6, 0.02]}
    search = GridSearchCV(pipeline, grid, n_jobs=2, cv=3, error_score="raise").fit(texts, labels)
    assert search.best_params_ == {"mlpclassifier__learning_rate_init": 0.02}
    assert search.best_score_ > 0.95


@pytest.mark.parametrize("name", ["MLPClassifier", "Perceptron"])
def test_dense_and_sparse_input_train_alike(estimators, table, name):
    x, y = np.round(4 * table[0]) * (np.abs(table[0]) > 0.5), table[1]
    dense, sparse = (
        getattr(estimators, name)(max_iter=5, random_state=0).fit(rows, y) for rows in (x, as_sparse(x))
    )
    np.testing.assert_allclose(sparse.coefs_[0], dense.coefs_[0], atol=1e-4)
    np.testing.assert_array_equal(dense.predict(as_sparse(x)), dense.predict(x))


def test_a_step_is_the_same_as_scikit_learn_s(estimators, table):
    from sklearn.neural_network import MLPClassifier

    options = {"hidden_layer_sizes": (5, 4), "solver": "sgd", "momentum": 0, "alpha": 3, "batch_size": 400}
    ours, theirs = (
        kind(**options, learning_rate_init=0.5) for kind in (estimators.MLPClassifier, MLPClassifier)
    )
    for net in (ours, theirs):
        net.partial_fit(*table, classes=["inner", "outer"])
    theirs.coefs_, theirs.intercepts_ = (
        [w.astype(float) for w in part] for part in (ours.coefs_, ours.intercepts_)
    )
    for net in (ours, theirs):
        net.partial_fit(*table)
    np.testing.assert_allclose(ours.predict_proba(table[0]), theirs.predict_proba(table[0]), atol=1e-5)
    assert ours.loss_ == pytest.approx(theirs.loss_, rel=1e-5)


def test_the_perceptron_follows_the_lecture_s_rule(estimators):
    ours, lecture = estimators.Perceptron(eta0=0.5), nncore.Perceptron(0.5)
    for row, label in zip(np.random.default_rng(0).integers(-3, 4, (12, 1, 3)), "abc" * 4, strict=True):
        for net in (ours, lecture):
            net.partial_fit(row, [label], classes=list("abc"))
    np.testing.assert_array_equal(ours.coef_.T, lecture.weight)
    np.testing.assert_array_equal(ours.intercept_, lecture.bias)


def test_partial_fit_takes_batches_that_lack_a_class_and_survives_pickling(estimators, table):
    x, y = table
    net = estimators.MLPClassifier(learning_rate_init=0.01, batch_size=20, random_state=0)
    net.partial_fit(x[y == "inner"][:5], y[y == "inner"][:5], classes=["outer", "inner"])
    twin = pickle.loads(pickle.dumps(net))
    for _ in range(10):
        net.partial_fit(x, y)
        twin.partial_fit(x, y)
    assert net.score(x, y) > 0.9
    np.testing.assert_array_equal(net.predict_proba(x), twin.predict_proba(x))
    with pytest.raises(ValueError, match="'middle', which is not among the classes"):
        net.partial_fit(x[:1], ["middle"])


def test_early_stopping_with_string_labels_and_dropout(estimators, table):
    options = {"early_stopping": True, "learning_rate_init": 0.03, "n_iter_no_change": 3, "random_state": 0}
    plain, dropping = (estimators.MLPClassifier(**options, dropout=rate).fit(*table) for rate in (0, 0.5))
    assert dropping.n_iter_ < 200
    assert dropping.score(*table) > 0.9
    assert dropping.loss_curve_[3] > plain.loss_curve_[3]


def test_balanced_class_weights_even_the_odds(estimators):
    x, y = np.ones((100, 1)), np.arange(100) < 10
    for weights, chance in ((None, 0.1), ("balanced", 0.5)):
        net = estimators.MLPClassifier(
            class_weight=weights, learning_rate_init=0.01, tol=None, random_state=0
        ).fit(x, y)
        assert net.predict_proba(x[:1])[0, 1] == pytest.approx(chance, abs=0.03)


def test_divergence_is_an_error_and_leaves_no_weights(estimators, table):
    net = estimators.MLPClassifier(solver="sgd", learning_rate_init=1e9)
    with pytest.raises(nncore.DivergenceError, match="learning rate"):
        net.fit(*table)
    assert not hasattr(net, "coefs_")
