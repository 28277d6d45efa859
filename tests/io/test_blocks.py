import pytest

from nncore import InputError, SettingError
from nncore.io.blocks import Reading, read_records

BAD_RECORDS = {
    '{"text": "cut': "not one whole JSON object",
    '{"text": "a"} {"text": "b"}': "Extra data",
    '["text"]': "not an object",
    '{"body": "a"}': "no field 'text'.*field=.*body",
    '{"text": null}': "does not hold a string",
    "[" * 100_000: "not one whole JSON object",
}


def test_records_keep_their_lines_and_fields():
    lines = ['{"text": "a"}', " ", '\ufeff {"text": "b", "id": [2]} ']
    [block] = read_records(lines, Reading(format="jsonl"))
    assert (block.batch.lines, block.batch.objects) == (lines[::2], [{"text": "a"}, {"text": "b", "id": [2]}])


def test_a_record_is_split_into_sentences_as_a_file_is():
    lines = [r'{"body": "a\n\nb\n"}', "", '{"body": ""}', r'{"body": "c\u2028d"}']
    [block] = read_records(lines, Reading(field="body"))
    assert block.sentences == ["a", "", "b", "", "c\u2028d"]
    assert block.last_sentences.tolist() == [2, 3, 4]


@pytest.mark.parametrize(("line", "cause"), BAD_RECORDS.items(), ids=BAD_RECORDS.values())
def test_a_bad_record_is_named_or_skipped(line, cause):
    lines = ['{"text": "a"}', "", line, '{"text": "b"}']
    with pytest.raises(InputError, match=f"line 3.*{cause}"):
        list(read_records(lines, Reading(format="jsonl")))
    errors = []
    [block] = read_records(lines, Reading(format="jsonl", on_error=errors.append))
    assert (block.sentences, block.skipped, len(errors)) == (["a", "", "b"], [1], 1)


def test_the_name_an_option_or_the_content_says_that_a_file_is_json_lines(tmp_path):
    def sentences(name, **options):
        (tmp_path / name).write_text('{"text": "a"}\n')
        return next(read_records(tmp_path / name, Reading(**options))).sentences

    assert sentences("a.jsonl") == sentences("a.txt", field="text") == sentences("a", format="jsonl") == ["a"]
    assert sentences("a.jsonl", format="text") == ['{"text": "a"}']
    assert sentences("a.txt") == ["a"]


@pytest.mark.parametrize(
    "options", [{"format": "xml"}, {"format": "text", "field": "a"}, {"on_error": "ignore"}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(SettingError):
        Reading(**options)


def test_a_first_record_that_is_read_in_pieces_is_not_taken_for_text(tmp_path):
    (path := tmp_path / "books.txt").write_text('{"text": "%s"}\n' % ("word " * 200_000))
    [block] = read_records(path, in_pieces=True)
    assert block.sentences == ["word " * 200_000]


def test_the_exact_name_wins_over_another_spelling():
    [block] = read_records([{"Text": "a", "text": "b"}])
    assert block.sentences == ["b"]
