"""Times and scores `MLPClassifier.fit`, ours and scikit-learn's, with the same net and epochs."""

import statistics
import time
import warnings
from dataclasses import dataclass

import numpy as np
from sklearn import datasets, neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import nncore
import nncore.sklearn

SEEDS = range(3)


@dataclass
class Outcome:
    seconds: float
    accuracy: float
    deviation: float


def problems():
    """Each table's name, rows and classes, and the epochs to train for."""
    yield "digits", *datasets.load_digits(return_X_y=True), 200
    x, y = datasets.make_classification(125_000, 54, n_informative=30, n_classes=7, random_state=0)
    yield "100,000 rows", x, y, 10


def compare(x, y, epochs, threads):
    """Our outcome and scikit-learn's. It gets its fastest of float32 and float64, on one thread or all."""
    x, held_x, y, held_y = train_test_split(x, y, test_size=0.2, random_state=0, stratify=y)
    scaler = StandardScaler().fit(x)
    x, held_x = scaler.transform(x), scaler.transform(held_x)

    def measure(kind, dtype, seeds):
        rows, seconds, accuracies = x.astype(dtype), [], []
        for seed in seeds:
            net = kind((100,), max_iter=epochs, tol=0, n_iter_no_change=epochs, random_state=seed)
            started = time.perf_counter()
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                net.fit(rows, y)
            seconds.append(time.perf_counter() - started)
            assert net.n_iter_ == epochs
            accuracies.append(100 * net.score(held_x.astype(dtype), held_y))
        return Outcome(statistics.median(seconds), statistics.mean(accuracies), statistics.pstdev(accuracies))

    def theirs(dtype, limit, seeds):
        with threadpool_limits(limit):
            return measure(neural_network.MLPClassifier, dtype, seeds)

    nncore.get_backend().set_threads(threads)
    measure(nncore.sklearn.MLPClassifier, np.float64, [0])  # Compiles the kernels, or loads them.
    ours = measure(nncore.sklearn.MLPClassifier, np.float64, SEEDS)
    ways = [(dtype, limit) for dtype in (np.float32, np.float64) for limit in {1, threads}]
    return ours, theirs(*min(ways, key=lambda way: theirs(*way, [0]).seconds), SEEDS)
