"""Times the other solvers and methods of the estimators, on dense and sparse rows, beside scikit-learn's.

Run `python -m tests.benchmarks.classifiers.estimators DATA`, where DATA has the set trec6. scikit-learn gets
the faster of one thread and all.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import datasets, linear_model, neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from threadpoolctl import threadpool_limits

import nncore.sklearn
from tests.benchmarks.classifiers import texts
from tests.benchmarks.classifiers.report import best, heading, row

MLP, PERCEPTRON = neural_network.MLPClassifier, linear_model.Perceptron
CASES = (
    ("adam, 2 epochs", MLP, "sparse", {"max_iter": 2}),
    ("lbfgs, 20 iterations", MLP, "dense", {"max_iter": 20, "solver": "lbfgs"}),
    ("10 passes", PERCEPTRON, "dense", {"max_iter": 10, "tol": None}),
    ("10 passes", PERCEPTRON, "sparse", {"max_iter": 10, "tol": None}),
)


def milliseconds(estimator, x, y):
    """To fit, to predict all rows and one, and to learn from 100 more."""
    calls = [partial(estimator.fit, x, y), partial(estimator.predict, x), partial(estimator.predict, x[:1])]
    if hasattr(estimator, "partial_fit"):
        calls.append(partial(estimator.partial_fit, x[:100], y[:100]))
    return np.array([1e3 * best(call) for call in calls])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    lines = texts.lines_of(parser.parse_args().data / "trec6" / "train.txt")
    labels, questions = zip(*(line.split(" ", 1) for line in lines), strict=True)
    digits = datasets.load_digits()
    tables = {
        "dense": (digits.data / 16, digits.target),
        "sparse": (TfidfVectorizer().fit_transform(questions), np.array(labels)),
    }
    warnings.simplefilter("ignore", ConvergenceWarning)
    heading("Estimator", "Rows", "`fit`", "`predict`", "One row", "`partial_fit`, 100 rows")
    for recipe, peer, table, options in CASES:
        kinds = getattr(nncore.sklearn, peer.__name__), peer
        ours, theirs = (milliseconds(kind(**options), *tables[table]) for kind in kinds)
        with threadpool_limits(1):
            theirs = np.minimum(theirs, milliseconds(peer(**options), *tables[table]))
        cells = [f"{a:.3g} / {b:.3g}" for a, b in zip(ours, theirs, strict=True)]
        row(f"`{peer.__name__}`, {recipe}", table, *cells, *["-"] * (4 - len(cells)))


if __name__ == "__main__":
    main()
