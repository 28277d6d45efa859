import numpy as np

from nncore_backends.cupy.schedule import Schedule


def arrays(count):
    return [np.zeros(4) for _ in range(count)]


def test_independent_launches_do_not_wait():
    schedule, (x, a, b) = Schedule(), arrays(3)
    assert schedule.add([x], [a]) == schedule.add([x], [b]) == []
    assert schedule.leaves == [0, 1]


def test_a_write_waits_for_the_readers_and_they_for_the_writer():
    schedule, (x, a, b) = Schedule(), arrays(3)
    schedule.add([], [x])
    assert schedule.add([x], [a]) == schedule.add([x], [b]) == [0]
    assert schedule.add([], [x]) == [2, 1]
    assert schedule.add([], [x]) == [3]


def test_views_count_as_their_whole_array():
    schedule, (x,) = Schedule(), arrays(1)
    schedule.add([], [x[:2]])
    assert schedule.add([x.reshape(2, 2)], []) == [0]


def test_a_barrier_stands_between_all_launches():
    schedule, (a, b, c) = Schedule(), arrays(3)
    schedule.add([], [a])
    schedule.add([], [b])
    assert schedule.add_barrier() == [1, 0]
    assert schedule.add([], [c]) == [2]


def test_what_was_derived_from_an_array_lasts_until_it_is_written():
    schedule, (x,) = Schedule(), arrays(1)
    schedule.derived_from(x)["packed"] = 1
    schedule.add([x], [])
    assert schedule.derived_from(x) == {"packed": 1}
    schedule.add([], [x[1:]])
    assert schedule.derived_from(x) == {}
