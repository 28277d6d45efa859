from datetime import datetime

import pytest

from nncore.classify.data.dates import days_of, is_date


@pytest.mark.parametrize("day_first", [False, True])
@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("2020/3/4", (2020, 3, 4)),
        ("4.3.2020 9:05", (2020, 3, 4, 9, 5)),
        ("2020-03-04 09:05:06.5 UTC", (2020, 3, 4, 9, 5, 6)),
        ("4 March 2020", (2020, 3, 4)),
        ("04-MAR-20", (2020, 3, 4)),
        ("04mar1999", (1999, 3, 4)),
        ("Sept. 1st, 2020 at 12:30 AM", (2020, 9, 1, 0, 30)),
        ("Wednesday, March 4, 2020", (2020, 3, 4)),
        ("Wed, 04 Mar 2020 21:05:06 +0100", (2020, 3, 4, 21, 5, 6)),
        ("Wed Mar  4 21:05:06 PST 2020", (2020, 3, 4, 21, 5, 6)),
        ("Dec-2011", (2011, 12, 1)),
    ],
)
def test_dates_whose_order_is_plain(cell, moment, day_first):
    assert days_of(cell, day_first) * 86_400 == pytest.approx(
        (datetime(*moment) - datetime(1970, 1, 1)).total_seconds(), abs=0.01
    )


@pytest.mark.parametrize(
    "cell", ["May", "March 4", "Dec-11", "30 Feb 2020", "4 Mars 2020", "1.2.10", "1/2-2020"]
)
def test_what_is_no_date(cell):
    assert not is_date(cell, False)
    assert not is_date(cell, True)
