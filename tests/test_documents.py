from typing import Literal

import msgspec
import pytest

from faultstream.documents import Duration, convert, decode_text, load_yaml, open_text, parse_json, parse_yaml
from faultstream.errors import InputError


class Step(msgspec.Struct, forbid_unknown_fields=True):
    duration: Duration
    name: str | None = None
    percent: float = 100
    mode: Literal["one", "all"] = "one"
    labels: dict[str, str] = {}


class Plan(msgspec.Struct, forbid_unknown_fields=True):
    steps: list[Step]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "plan.yaml"
    path.write_bytes("---\r\n# é\r\nsteps:\r\n- duration: 1m30s\r\n- duration: 5\r\n---\r\n".encode(encoding))
    assert load_yaml(path, Plan) == Plan([Step(90), Step(5)])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("rows", [1, 100_000])
def test_one_letter_at_the_end_of_a_file_is_decoded(encoding, rows):
    text = "time,x\n" + "1,2\n" * rows + "2,3 µs"
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["a\n" * 50_000 + "購物車\n", "a" + "é" * 50_000], ids=["late", "split"])
def test_a_long_file_is_decoded_by_its_opening(tmp_path, encoding, text):
    (tmp_path / "log").write_bytes(text.encode(encoding))
    with open_text(tmp_path / "log") as file:
        assert file.read() == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_terminals_colours_do_not_hide_the_encoding(encoding):
    text = "\x1b[31m5 µs\x1b[0m"
    assert decode_text(text.encode(encoding)) == text


def test_utf_8_that_begins_like_a_binary_format_is_still_utf_8():
    assert decode_text("ARROW1,é\n".encode()) == "ARROW1,é\n"


@pytest.mark.parametrize("start", ["", '<meta charset="windows-1252">'])
@pytest.mark.parametrize("size", [2**power for power in range(12, 18)])
def test_a_first_accent_at_the_end_of_a_buffer_leaves_a_file_in_utf_8(tmp_path, start, size):
    text = start.ljust(size - 1, "a") + "é\n購物車\n"
    (tmp_path / "log").write_bytes(text.encode())
    with open_text(tmp_path / "log") as file:
        assert file.read() == text


def test_words_keep_their_meaning_under_yaml_1_1():
    assert parse_yaml("[yes, no, on, 1e3, 0o17]", "file") == [True, False, True, "1e3", "0o17"]


@pytest.mark.parametrize(
    ("text", "message"), [('{"a": 1, "b": 2, "b": 3}', '"b" is given twice'), (r'["\uD83D"]', "half of a")]
)
def test_json_that_would_be_misread_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_json(text, "file")


def test_our_keys_match_in_any_case_and_the_users_stay_as_written():
    document = {"STEPS": [{"Duration": 5, "Labels": {"Name": "a", "name": "b", "teamName": "c"}}]}
    assert convert(document, Plan, "") == Plan([Step(5, labels={"Name": "a", "name": "b", "teamName": "c"})])


def test_a_keyword_matches_in_any_case_and_other_text_stays():
    assert convert({"duration": 1, "mode": "ALL", "name": "ALL"}, Step, "") == Step(1, "ALL", mode="all")


def test_a_spelling_that_fits_two_keys_is_not_guessed():
    record = msgspec.defstruct("Two", [("a_b", int, 0), ("ab", int, 0)], forbid_unknown_fields=True)
    assert convert({"a_b": 1, "ab": 2}, record, "") == record(1, 2)
    with pytest.raises(InputError, match='unknown key "AB"'):
        convert({"AB": 1}, record, "")


def test_no_break_spaces_are_spaces(tmp_path):
    path = tmp_path / "plan.yaml"
    path.write_bytes("steps:\n  - {duration: 05, name: a b}".replace(" ", "\xa0").encode())
    assert load_yaml(path, Plan) == Plan([Step(5, "a b")])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: [{duration: 2 mins}]", 'steps[0].duration: "2 mins" is not a duration'),
        ("steps: [{duraton: 2m}]", 'steps[0]: unknown key "duraton"; did you mean "duration"?'),
        ("steps: [{}]", 'steps[0]: the key "duration" is missing'),
        ("steps: []\nsteps: []", 'line 2, column 1: "steps" is given twice'),
        ("steps:\n\t- 1", "indent with spaces"),
        ("# steps: []", "is empty"),
        ("steps: []\n---\nsteps: []", "holds 2 YAML documents"),
        ("```yaml\nsteps: []\n```", "remove Markdown's ``` lines"),
        ("steps: [{duration: 0300}]", "line 1, column 20: YAML reads this as octal"),
        ("steps: [{duration: 1:30}]", "line 1, column 20: YAML reads this in base 60"),
        ("steps: [{duration: 1, name: 2024-13-45}]", "line 1, column 29: is not a valid timestamp"),
        ("steps: !!bool maybe", "line 1, column 8: is not a valid bool"),
        ("steps: !!map [1]", "line 1, column 8: expected a mapping"),
        ("STEPS: []\nsteps: []", '"STEPS" and "steps" are the same key; keep one'),
        (
            "steps: [{duration: 1, step: 2}]",
            'key "step"; the keys here are duration, name, percent, mode, labels',
        ),
        ("steps: []\nPercent: 5", 'unknown key "Percent"; it belongs under steps'),
        ("steps: [{duration: 1, steps: []}]", 'steps[0]: unknown key "steps"; it belongs at the top level'),
        ("steps:", "steps: needs a list, and has no value"),
        ("steps: one", "steps: needs a list, not text; put it in [brackets]"),
        ("steps: [{duration: 1, name: 1.10}]", "name: needs text, not a number; put it in quotes"),
        ("steps: [{duration: 1, percent: 5%}]", "percent: needs a number, not text; write it with no unit"),
        ("steps: [{duration: 1, mode: two}]", "steps[0].mode: 'two' is unknown; choose from all, one"),
        ("steps: [{duration: 1, labels: {80: a}}]", "steps[0].labels: YAML does not read one of the keys"),
        ("a: &a [1, *a]", "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, message):
    """Among these is a case for each pattern that `convert` matches against msgspec's wording."""
    path = tmp_path / "plan.yaml"
    path.write_text(text)
    with pytest.raises(InputError) as caught:
        load_yaml(path, Plan)
    assert str(caught.value).startswith(f"{path}: ")
    assert message in str(caught.value)


@pytest.mark.parametrize("written", ["*4321", "!4321", "!4321!x", "04321", "4321:30", "4321"])
def test_a_password_that_needs_quotes_is_not_repeated(tmp_path, written):
    path = tmp_path / "plan.yaml"
    path.write_text(f"steps:\n- duration: 1\n  name: {written}\n")
    with pytest.raises(InputError, match="in quotes") as caught:
        load_yaml(path, Plan)
    assert "4321" not in str(caught.value).removeprefix(str(path))
