import msgspec
import pytest

from faultstream.agent_bench.judging.files import read_runs
from faultstream.errors import InputError
from tests.support.bench import judged

RUN = judged()
TEXT = msgspec.json.encode(RUN).decode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_run_is_found_among_other_json_and_counts_once(tmp_path, encoding):
    (tmp_path / "faults.json").write_text('{"faults": []}')
    (tmp_path / "monday").mkdir()
    (tmp_path / "monday/1.json").write_text(TEXT, encoding=encoding)
    assert read_runs([tmp_path, tmp_path / "monday/1.json"]) == [RUN]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (TEXT[:-20], "is damaged"),
        (TEXT[:20], "is damaged"),
        ("Verdict: silent_failure", "is damaged"),
        ("", "is empty"),
        (TEXT.replace("recovered", "fine"), r"is damaged: .*\$\.verdict"),
        (TEXT.replace('"version":1', '"version":2'), "has format version 2"),
    ],
)
def test_a_bad_run_is_not_left_out_of_the_rates_in_silence(tmp_path, text, complaint):
    (tmp_path / "1.json").write_text(TEXT)
    (tmp_path / "2.json").write_text(text)
    with pytest.raises(InputError, match=f"2.json: {complaint}"):
        read_runs([tmp_path])


def test_a_second_judgement_does_not_hide_the_first(tmp_path):
    (tmp_path / "1.json").write_text(TEXT.replace("recovered", "silent_failure"))
    (tmp_path / "2.json").write_text(TEXT)
    with pytest.raises(InputError, match="is judged twice, differently"):
        read_runs([tmp_path])


def test_a_folder_with_no_run(tmp_path):
    with pytest.raises(InputError, match="holds no judged run"):
        read_runs([tmp_path])
