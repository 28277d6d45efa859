from datetime import datetime

import pytest

from nncore import InputError
from nncore.io.reading import read_batches

pytestmark = pytest.mark.slow


@pytest.fixture
def pyarrow():
    pytest.importorskip("pyarrow.parquet")
    return pytest.importorskip("pyarrow")


def test_sparks_timestamps_keep_far_years(pyarrow, tmp_path):
    table, path = (
        pyarrow.table({"until": [datetime(9999, 12, 31), datetime(1, 1, 1)]}),
        tmp_path / "a.parquet",
    )
    pyarrow.parquet.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    [batch] = read_batches(path)
    assert batch.values(0) == ["9999-12-31 00:00:00.000000", "0001-01-01 00:00:00.000000"]


def test_a_page_that_fails_its_checksum_is_refused(pyarrow, tmp_path):
    table, path = pyarrow.table({"text": ["the cat sat"]}), tmp_path / "a.parquet"
    pyarrow.parquet.write_table(table, path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(b"cat", b"dog", 1))
    with pytest.raises(InputError, match=r"cannot read .*a\.parquet: .*checksum"):
        list(read_batches(path))


def test_rows_can_be_taken_from_views_inside_maps_and_fixed_lists(pyarrow):
    view = pyarrow.string_view()
    schema = pyarrow.schema({"map": pyarrow.map_(pyarrow.string(), view), "one": pyarrow.list_(view, 1)})
    [batch] = read_batches(pyarrow.table({"map": [{"k": "a"}, {"k": "b"}], "one": [["c"], ["d"]]}, schema))
    taken = batch.take([1])
    assert (taken.values(0), taken.values(1)) == ([[("k", "b")]], [["d"]])
