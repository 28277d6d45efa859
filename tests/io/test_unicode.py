import random
import sys
import unicodedata

from nncore.io import unicode
from nncore.io.unicode import composed

MARKS = "\u0301\u0316\u0323\u0344\u0f73\u0f72\u093c\u0338\u0cd5\u2260=!"


def test_long_runs_of_marks_get_the_standard_form():
    draw = random.Random(0)
    for _ in range(100):
        runs = ("".join(draw.choices(MARKS, k=draw.choice([2, 255, 256, 600]))) for _ in range(3))
        text = "".join(draw.choice("aệ 각") + run for run in runs)
        assert composed(text) == unicodedata.normalize("NFC", text)


def test_python_is_left_no_long_run_to_sort(monkeypatch):
    given, normalize = [], unicodedata.normalize
    monkeypatch.setattr(
        unicodedata, "normalize", lambda form, text: given.append(text) or normalize(form, text)
    )
    composed("a" + "\u0301\u0316" * 500)
    assert given[-1] == "a" + "\u0316" * 500 + "\u0301" * 500


def test_every_mark_can_be_part_of_a_run():
    marks = "".join(filter(unicodedata.combining, map(chr, range(sys.maxunicode + 1))))
    assert unicode.POSSIBLE_MARKS.fullmatch(marks)
