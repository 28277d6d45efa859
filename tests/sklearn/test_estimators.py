import pickle
from pathlib import Path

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


def test_training_is_in_float32_where_the_processor_has_bfloat16(estimators, table, monkeypatch):
    def weights(has_bfloat16):
        with nncore.use_backend("numba") as backend:
            monkeypatch.setattr(backend, "has_reduced_precision", has_bfloat16)
            return estimators.MLPClassifier(max_iter=2, random_state=0).fit(*table).coefs_[0]

    np.testing.assert_array_equal(weights(True), weights(False))


@pytest.mark.parametrize("name", ["MLPClassifier", "Perceptron"])
def test_dense_and_sparse_input_train_alike(estimators, table, name):
    x, y = np.round(4 * table[0]) * (np.abs(table[0]) > 0.5), table[1]
    dense, sparse = (
        getattr(estimators, name)(max_iter=5, random_state=0).fit(rows, y) for rows in (x, as_sparse(x))
    )
    np.testing.assert_allclose(sparse.coefs_[0], dense.coefs_[0], atol=1e-4)
    np.testing.assert_array_equal(dense.predict(as_sparse(x)), dense.predict(x))


def test_both_take_every_parameter_of_scikit_learn_s_with_its_default(estimators):
    from sklearn import linear_model, neural_network

    for theirs in (neural_network.MLPClassifier(), linear_model.Perceptron()):
        assert (
            getattr(estimators, type(theirs).__name__)().get_params().items() >= theirs.get_params().items()
        )


@pytest.mark.parametrize(
    "options",
    [
        {"epsilon": 1e-12, "activation": "tanh"},
        {"solver": "sgd", "alpha": 3},
        {"solver": "sgd", "nesterovs_momentum": False, "activation": "logistic"},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.2},
        {"solver": "sgd", "learning_rate": "invscaling", "nesterovs_momentum": False},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 1, "n_iter_no_change": 1},
        {"solver": "lbfgs", "alpha": 1},
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_mlp_learns_what_scikit_learn_s_does(estimators, table, options):
    from sklearn.neural_network import MLPClassifier
    from sklearn.utils.validation import has_fit_parameter

    shared = {
        "batch_size": 150,
        "shuffle": False,
        "max_iter": 8,
        "learning_rate_init": 0.05,
        "random_state": 1,
    }
    takes_weights = has_fit_parameter(MLPClassifier, "sample_weight")  # From version 1.7 on.
    weights = {"sample_weight": np.linspace(0.1, 3, 400)} if takes_weights else {}
    ours, theirs = (
        kind((5, 4), **shared, **options).fit(*table, **weights)
        for kind in (estimators.MLPClassifier, MLPClassifier)
    )
    np.testing.assert_allclose(ours.predict_proba(table[0]), theirs.predict_proba(table[0]), atol=1e-4)
    if options.get("solver", "adam") == "adam":
        for net in (ours, theirs):
            net.partial_fit(*table).set_params(warm_start=True).fit(*table)
        np.testing.assert_allclose(ours.coefs_[0], theirs.coefs_[0], atol=1e-3)
    for name in ("loss_", "loss_curve_", "best_loss_", "n_iter_", "t_", "n_layers_", "n_outputs_"):
        if hasattr(theirs, name):
            assert getattr(ours, name) == pytest.approx(getattr(theirs, name), rel=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False},
        {"penalty": "l2", "alpha": 0.05},
        {"fit_intercept": False, "class_weight": {"inner": 3}},
    ],
)
def test_the_perceptron_learns_what_scikit_learn_s_does(estimators, table, options):
    from sklearn.linear_model import Perceptron

    # The two differ on a score of 0, which is right here for the first class, and only the first sample has.
    rows, weights = np.roll(np.arange(60), -list(table[1]).index("outer")), np.linspace(0.1, 3, 60)
    ours, theirs = (
        kind(max_iter=2, tol=None, shuffle=False, eta0=0.5, **options).fit(
            table[0][rows], table[1][rows], sample_weight=weights
        )
        for kind in (estimators.Perceptron, Perceptron)
    )
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=0.03 if "penalty" in options else 1e-5)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False, "penalty": "l2", "alpha": 2**-6}])
def test_the_perceptron_learns_the_same_from_sparse_rows(estimators, backend, options):
    from scipy.sparse import csr_array

    generator = np.random.default_rng(0)
    x, y = (
        generator.integers(4, size=(40, 9)) * (generator.random((40, 9)) < 0.3),
        generator.integers(3, size=40),
    )
    dense, sparse = (
        estimators.Perceptron(max_iter=3, tol=None, backend=backend, **options).fit(rows, y)
        for rows in (x, csr_array(x))
    )
    assert sparse.loss_curve_ == dense.loss_curve_
    np.testing.assert_allclose(sparse.coef_, dense.coef_, atol=1e-5)


def test_an_l1_penalty_clears_the_weights_of_rare_features(estimators):
    x, y = np.c_[np.arange(200) % 2 - 0.5, np.arange(200) == 1], np.arange(200) % 2
    plain, sparse = (estimators.Perceptron(penalty=kind, alpha=0.01, shuffle=False) for kind in (None, "l1"))
    assert plain.fit(x, y).coef_[0, 1] > 0 == sparse.fit(x, y).coef_[0, 1]


def test_a_warm_start_goes_on_and_verbose_reports_each_epoch(estimators, table, capsys):
    net = estimators.MLPClassifier(max_iter=2, warm_start=True, verbose=True, learning_rate_init=0.02)
    for _ in range(10):
        net.fit(*table)
    assert net.loss_curve_[-1] < 0.6 * net.loss_curve_[1]
    assert capsys.readouterr().out.splitlines()[-1] == f"Iteration 20, loss = {net.loss_:.8f}"
    assert len(net.set_params(warm_start=False).fit(*table).loss_curve_) == 2


def test_a_warm_start_heeds_new_parameters_but_keeps_its_layers(estimators, table):
    def went_on(**changes):
        net = estimators.MLPClassifier(4, max_iter=2, warm_start=True, random_state=0).fit(*table)
        return net.set_params(**changes).fit(*table).loss_

    assert went_on() == went_on() not in (went_on(dropout=0.5), went_on(activation="tanh"))
    with pytest.raises(ValueError, match=r"hidden_layer_sizes must stay \(4,\)"):
        went_on(hidden_layer_sizes=5)


def test_the_perceptron_s_weights_can_be_replaced(estimators, table):
    net = estimators.Perceptron().fit(*table)
    scores = net.decision_function(table[0])
    net.coef_, net.intercept_ = -2 * net.coef_, -2 * net.intercept_
    np.testing.assert_allclose(net.decision_function(table[0]), -2 * scores)


def test_unshuffled_sparse_rows_lose_no_entry_however_uneven(estimators):
    x, y = np.eye(400, dtype=np.float32), np.arange(400) % 2
    x[:20] = 1
    dense, sparse = (
        estimators.MLPClassifier(4, batch_size=20, shuffle=False, max_iter=1, random_state=0).fit(rows, y)
        for rows in (x, as_sparse(x))
    )
    assert sparse.loss_ == pytest.approx(dense.loss_, rel=1e-5)


def test_a_data_frame_s_columns_are_checked_by_name(estimators):
    pytest.importorskip("pandas")
    from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency

    # TextClassifier finds its columns by name, so it accepts any order of them.
    for name in sorted(set(estimators.__all__) - {"TextClassifier"}):
        check_dataframe_column_names_consistency(name, getattr(estimators, name)(max_iter=2))


@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate_init": 0},
        {"beta_1": 1},
        {"solver": "newton"},
        {"batch_size": 0},
        {"tol": -1},
        {"dropout": 0.5, "solver": "lbfgs"},
    ],
)
def test_a_bad_parameter_is_refused_by_its_own_name(estimators, table, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        estimators.MLPClassifier(**options).fit(*table)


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
    assert len(dropping.validation_scores_) == dropping.n_iter_ < 200
    assert dropping.best_validation_score_ > 0.85
    assert dropping.score(*table) > 0.9
    assert dropping.loss_curve_[3] > plain.loss_curve_[3]


def test_balanced_class_weights_even_the_odds(estimators):
    x, y = np.ones((100, 1)), np.arange(100) < 10
    for weights, probability in ((None, 0.1), ("balanced", 0.5)):
        net = estimators.MLPClassifier(
            class_weight=weights, learning_rate_init=0.01, tol=None, random_state=0
        ).fit(x, y)
        assert net.predict_proba(x[:1])[0, 1] == pytest.approx(probability, abs=0.03)


def test_divergence_is_an_error_and_leaves_no_weights(estimators, table):
    net = estimators.MLPClassifier(solver="sgd", learning_rate_init=1e9)
    with pytest.raises(nncore.DivergenceError, match="learning rate"):
        net.fit(*table)
    assert not hasattr(net, "coefs_")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_estimators_pickled_by_the_first_release_predict_and_go_on_as_they_did():
    x, y, cases = pickle.loads((Path(__file__).parent / "version-1.pickle").read_bytes())
    for estimator, predictions, next_weights in cases:
        np.testing.assert_array_equal(estimator.predict(x), predictions)
        np.testing.assert_allclose(estimator.partial_fit(x, y).coefs_[0], next_weights, atol=1e-6)


@pytest.mark.parametrize("schedule", ["constant", "invscaling"])
def test_partial_fit_keeps_scikit_learn_s_velocity_when_the_rate_changes(estimators, table, schedule):
    options = {"solver": "sgd", "learning_rate": schedule, "shuffle": False, "random_state": 0, "tol": None}
    whole, parts = (
        estimators.MLPClassifier(4, max_iter=3, learning_rate_init=0.1, **options) for _ in range(2)
    )
    for _ in range(3):
        parts.partial_fit(*table)
    np.testing.assert_allclose(parts.coefs_[0], whole.fit(*table).coefs_[0], atol=1e-6)
