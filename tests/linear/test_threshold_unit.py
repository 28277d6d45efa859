import math

import pytest

from nncore import SettingError, Tensor
from nncore.linear.threshold_unit import mcculloch_pitts
from nncore_spec import ShapeError

pytestmark = pytest.mark.usefixtures("on_numpy")

CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]


@pytest.mark.parametrize(
    ("threshold", "weights", "fires"),
    [
        (1, None, [0, 0, 0, 1]),
        (0, None, [0, 1, 1, 1]),
        (0.5, [1, -1], [0, 0, 1, 0]),
        (-1, [-1, -1], [1, 0, 0, 0]),
    ],
    ids=["and", "or", "and-not", "nor"],
)
def test_it_fires_above_the_threshold(threshold, weights, fires):
    for x in (CORNERS, Tensor(CORNERS, dtype="int64"), Tensor(CORNERS, dtype="float64")):
        assert mcculloch_pitts(x, threshold, weights).numpy().tolist() == fires


def test_two_layers_of_units_make_xor():
    hidden = Tensor.concatenate([mcculloch_pitts(CORNERS, t).reshape(4, 1) for t in (0, 1)])
    assert mcculloch_pitts(hidden, 0, [1, -1]).numpy().tolist() == [0, 1, 1, 0]


def test_bad_arguments_are_refused():
    with pytest.raises(ShapeError, match="2 inputs"):
        mcculloch_pitts(CORNERS, 0, [1])
    with pytest.raises(ShapeError, match="list of inputs"):
        mcculloch_pitts(1, 0)
    with pytest.raises(SettingError, match="finite"):
        mcculloch_pitts(CORNERS, math.nan)
