"""Compares classifiers of tables with scikit-learn's gradient boosting, each with its defaults.

Run `python -m tests.benchmarks.classifiers.tables DATA`. It needs pandas and scikit-learn.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

import nncore
from nncore.sklearn import TextClassifier
from tests.benchmarks.classifiers.report import heading, row

LABELS = {"adult": "income", "titanic": "survived", "diamonds": "cut"}
BUNDLED = "iris", "wine", "breast_cancer", "digits"


def timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def ours(train, test, label, seed):
    model, training = timed(lambda: nncore.TextClassifier.train(train, label_column=label, seed=seed))
    model.warm_up()
    found, scoring = timed(model.evaluate, test)
    return 100 * found.precision_at_1, training, scoring


def boosting(train, test, label, seed):
    def read(path):
        frame = pandas.read_csv(path, na_values="?")
        labels = frame.pop(label)
        words = frame.select_dtypes(exclude=["number", "bool"])
        return frame.astype(dict.fromkeys(words, "category")), labels

    model, training = timed(lambda: HistGradientBoostingClassifier(random_state=seed).fit(*read(train)))
    accuracy, scoring = timed(lambda: model.score(*read(test)))
    return 100 * accuracy, training, scoring


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()

    heading("Table", "Accuracy with seed 0", "Mean accuracy", "Training, s", "Scoring, s")
    for name, label in LABELS.items():
        files = given.data / name / "train.csv", given.data / name / "test.csv"
        runs = np.array(
            [[run(*files, label, seed) for run in (ours, boosting)] for seed in range(given.seeds)]
        )
        cells = runs[0, :, 0], runs[:, :, 0].mean(0), *np.median(runs[:, :, 1:], 0).T
        row(name, *(f"{own:.2f} / {peer:.2f}" for own, peer in cells))

    heading("Bundled table", "Accuracy in five folds")
    folds = StratifiedKFold(5, shuffle=True, random_state=1)
    for name in BUNDLED:
        frame, labels = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        models = TextClassifier(), HistGradientBoostingClassifier(random_state=0)
        means = (cross_val_score(model, frame, labels, cv=folds).mean() for model in models)
        row(name, " / ".join(f"{100 * mean:.1f}" for mean in means))


if __name__ == "__main__":
    main()
