from datetime import date, datetime

import numpy as np
import pytest

from nncore import InputError
from nncore.classify.data import survey
from nncore.classify.data.dates import days_of
from nncore.classify.data.kinds import EMPTY, IDENTIFIER, NESTED, kind_of
from nncore.classify.data.reader import ExampleReader
from nncore.errors import NncoreWarning

ROWS = range(100)


def read(data, trained=None, **options):
    reader = ExampleReader(data, options, trained, labelled=trained is None)
    blocks = list(reader)
    return reader.columns, blocks[0].numbers if len(blocks) == 1 else np.vstack([b.numbers for b in blocks])


@pytest.mark.parametrize(
    ("name", "cell", "kind"),
    [
        ("age", lambda i: str(20 + i % 40), "number"),
        ("age", lambda i: "?" if i % 3 else str(i), "number"),
        ("age", lambda i: "unknown" if i % 9 == 0 else str(i % 50), "number"),
        ("rooms", lambda i: "two" if i == 50 else str(i % 3), "number"),
        ("price", lambda i: f"${i * i * 37:,}", "number"),
        ("rate", lambda i: f"{i / 7:.1f}%", "number"),
        ("paid", lambda i: i % 2 == 0, "number"),
        ("constant", lambda i: 1, "number"),
        ("rare", lambda i: 2.5 if i == 99 else None, "number"),
        ("children", lambda i: ["0", "1", "2", "3+"][i % 4], "category"),
        ("smokes", lambda i: ["yes", "no", ""][i % 3], "category"),
        ("degree", lambda i: ["some college but no degree", "high school"][i % 2], "category"),
        ("Zip Code", lambda i: 10_000 + 7 * i, "category"),
        ("area", lambda i: f"{i % 30 * 900:05}", "category"),
        ("store_id", lambda i: i % 12, "category"),
        ("ticket", lambda i: f"A/{i % 40}" if i % 4 == 0 else str(i % 50), "category"),
        ("joined", lambda i: f"2020-03-{1 + i % 28:02}", "date"),
        ("joined", lambda i: f"{1 + i % 28}/3/2020 9:{i % 60:02} PM", "date"),
        ("joined", lambda i: date(2020, 1, 1 + i % 28), "date"),
        ("version", lambda i: f"1.{1 + i % 4}.10", "category"),
        ("Review", lambda i: "good", "text"),
        ("name", lambda i: f"Smith, Mr. J{i}", "text"),
        ("note", lambda i: f"这部电影很好看{i}", "text"),
        ("customer_id", lambda i: 17 * i, IDENTIFIER),
        ("PassengerId", lambda i: str(17 * i), IDENTIFIER),
        ("account_no", lambda i: 17 * i, IDENTIFIER),
        ("education_num", lambda i: i % 16, "number"),
        ("Text", lambda i: str(i), "text"),
        ("row", lambda i: 1000 + i * 37 % 100, IDENTIFIER),
        ("email", lambda i: f"user{i}@example.org", IDENTIFIER),
        ("notes", lambda i: " ", EMPTY),
        ("history", lambda i: [i, 2], NESTED),
    ],
)
def test_a_column_s_kind(name, cell, kind):
    assert kind_of(name, list(map(cell, ROWS))) == kind


def test_every_column_is_read_or_named():
    rows = [
        {"id": i, "note": f"word {i}", "size": i % 7, "colour": "rgb"[i % 3], "gap": None, "label": i % 2}
        | {
            "label_name": ["it is a number that two divides", "two does not divide it at all"][i % 2]
            + " ok ok"
        }
        for i in ROWS
    ]
    with pytest.warns(NncoreWarning) as caught:
        columns, _ = read(rows)
    assert [str(warning.message) for warning in caught] == [
        "left out 'id', holding identifiers",
        "left out 'gap', holding no values",
        "left out 'label_name', holding the label in another form",
    ]
    assert columns.inputs == {"text": ("note",), "number": ("size",), "date": (), "category": ("colour",)}
    assert columns.ignore_columns == ("id", "gap", "label_name")


def test_options_override_single_columns_and_leave_the_rest_to_the_data():
    rows = [{"id": i, "size": i % 7, "colour": "rgb"[i % 3], "weight": i / 3, "label": i % 2} for i in ROWS]
    columns, _ = read(rows, number_columns="ID", category_columns="size", ignore_columns="colour")
    assert (columns.number_columns, columns.category_columns) == (("id", "weight"), ("size",))
    columns, _ = read(rows, number_columns="size", ignore_columns="...")
    assert (columns.table_columns, columns.ignore_columns) == (("size",), ("id", "colour", "weight"))
    for options, message in [
        ({"ignore_columns": "color"}, "there is no column 'color'; see ignore_columns="),
        ({"ignore_columns": "size", "number_columns": "size"}, "'size' cannot be both"),
        ({"ignore_columns": "..."}, "no column is left"),
    ]:
        with pytest.raises(InputError, match=message):
            read(rows, **options)


def test_a_stray_word_names_its_line_unless_it_is_declared_or_skipped(tmp_path):
    cells = ["tall" if i == 70 else i % 30 for i in ROWS]
    (path := tmp_path / "a.csv").write_text("height,label\n" + "".join(f"{cell},x\n" for cell in cells))
    with pytest.raises(InputError, match="line 72, column 'height': 'tall' is not a number"):
        read(path)
    assert np.flatnonzero(np.isnan(read(path, missing_values="Tall")[1])).tolist() == [70]
    with pytest.warns(NncoreWarning, match="skipped 1 bad record; for example, .*line 72"):
        assert len(read(path, on_error="skip")[1]) == 99


def test_kinds_are_decided_beyond_the_first_batch_and_later_fields_are_named(monkeypatch):
    monkeypatch.setattr(survey, "MOST_ROWS", 3_000)
    rows = [{"size": i % 9, "label": "x"} for i in range(9_000)]
    rows[2_500]["rare"], rows[-1]["late"] = 2.5, 1
    with pytest.warns(NncoreWarning, match="left out 'late', which no record has before"):
        columns, numbers = read(rows)
    assert columns.number_columns == ("size", "rare")
    assert (numbers[:, 0] == np.arange(9_000) % 9).all()
    assert (np.nansum(numbers[:, 1]), numbers[2_500, 1]) == (2.5, 2.5)


def test_thousands_and_currencies_in_a_file_with_commas(tmp_path):
    (path := tmp_path / "a.csv").write_text('pay,label\n"$1,500",x\n950,y\n"-12,000",x\n')
    assert read(path)[1].ravel().tolist() == [1500, 950, -12_000]


def test_many_commas_mark_thousands_and_a_model_remembers_its_decimal_mark():
    with pytest.raises(InputError, match="may mark thousands"):
        read([{"pay": "1,500", "label": "x"}])
    for cells, expected in ([f"{i * 700:,}" for i in ROWS], 1500), (["0,5", "2"], 1.5):
        columns, _ = read([{"pay": cell, "label": "x"} for cell in cells])
        assert read([{"pay": "1,500"}], columns)[1].item() == expected
        assert read([{"pay": "2.25"}], columns)[1].item() == 2.25


def test_a_model_remembers_whether_the_day_comes_first():
    columns, days = read([{"day": cell, "label": "x"} for cell in ("03/04/2020", "25/04/2020")])
    assert np.diff(days.ravel()).tolist() == [22]
    assert read([{"day": "03/04/2020"}], columns)[1].item() == days_of(datetime(2020, 4, 3), False)
    with pytest.raises(InputError, match="row 1, column 'day': 'soon' is not a date"):
        read([{"day": "soon"}], columns)
