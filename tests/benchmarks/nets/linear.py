"""The perceptron and logistic regression beside scikit-learn's, each with its default settings.

scikit-learn gets the faster of one thread and all, because its two thread pools can get in each other's way.
"""

import warnings
from functools import partial

import numpy as np
from sklearn import datasets, exceptions, linear_model, model_selection, preprocessing
from threadpoolctl import threadpool_limits

import nncore
from tests.benchmarks.nets.timing import Row, seconds

PASSES = 10


def tables():
    """Each table's name, and its training inputs, test inputs, training labels and test labels."""
    digits, cancer = datasets.load_digits(), datasets.load_breast_cancer()
    large = datasets.make_classification(60_000, 100, n_informative=30, random_state=0)
    for name, (x, y) in {
        "breast cancer": (cancer.data, cancer.target),
        "digits": (digits.data, digits.target),
        "synthetic": large,
    }.items():
        x = preprocessing.scale(x).astype(np.float32)
        parts = model_selection.train_test_split(x, y, random_state=0)
        yield f"{name}, {len(parts[0]):,} × {x.shape[1]}", parts


def times(models, method, *data):
    ours, theirs = (partial(getattr(model, method), *data) for model in models)
    with threadpool_limits(1):
        alone = seconds(theirs)
    return seconds(ours), min(alone, seconds(theirs))


def rows():
    warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
    for table, (x, test_x, y, test_y) in tables():
        for work, models in {
            f"Perceptron, {PASSES} passes": (
                nncore.Perceptron(epochs=PASSES),
                linear_model.Perceptron(max_iter=PASSES, tol=None),
            ),
            "Logistic regression": (nncore.LogisticRegression(), linear_model.LogisticRegression()),
        }.items():
            fitting = times(models, "fit", x, y)
            accuracy = " and ".join(f"{(model.predict(test_x) == test_y).mean():.1%}" for model in models)
            yield Row(f"{work}, {table}", *fitting, accuracy)
    for batch in (test_x[:1], test_x):
        yield Row(f"`predict`, {len(batch):,} × {batch.shape[1]}", *times(models, "predict", batch))
