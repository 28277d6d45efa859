import numpy as np
import pytest

from nncore import nn
from nncore.training import fit_arrays

pytestmark = pytest.mark.usefixtures("on_numpy")

X = [[0, 0], [0, 1], [1, 0], [1, 1]]
TASKS = {
    "binary": (lambda: nn.BinaryOutput(2, seed=0), [0, 0, 0, 1]),
    "multi-class": (lambda: nn.MultiClassOutput(2, 3, seed=0), [0, 1, 2, 2]),
    "multi-label": (lambda: nn.MultiLabelOutput(2, 2, seed=0), [[0, 0], [0, 1], [0, 1], [1, 1]]),
}


@pytest.mark.parametrize("task", TASKS)
def test_the_loss_is_the_negative_log_of_the_probability_of_the_targets(task):
    make, y = TASKS[task]
    output = make()
    p = output.probabilities(output(X)).numpy()
    of_targets = p[np.arange(4), y] if task == "multi-class" else np.where(y, p, 1 - p)
    assert output.loss(output(X), y).item() == pytest.approx(-np.log(of_targets).sum() / 4, rel=1e-5)


@pytest.mark.parametrize("task", TASKS)
def test_training_makes_it_predict_the_targets_of_a_batch_or_of_one_example(task):
    make, y = TASKS[task]
    output = make()
    fit_arrays(output, output.loss, X, y, epochs=40, learning_rate=0.5)
    assert output.predict(output(X)).tolist() == y
    assert output.predict(output(X[3])).tolist() == y[3]


@pytest.mark.parametrize("task", TASKS)
def test_nan_gives_no_prediction(task):
    output = TASKS[task][0]()
    with pytest.raises(ValueError, match="NaN"):
        output.predict(output([[0, np.nan]]))
