import pytest
from hypothesis import given
from hypothesis import strategies as st

from faultstream.runs import record_log


@given(
    lines=st.lists(st.text("ab", max_size=6).map(str.encode), max_size=6),
    torn=st.sampled_from([b"", b"a", b"\0" * 9]),
)
def test_whole_lines_are_read_backward_across_chunks_and_a_torn_one_is_cut(tmp_path_factory, lines, torn):
    path, whole = tmp_path_factory.getbasetemp() / "lines", b"".join(line + b"\n" for line in lines)
    path.write_bytes(whole + torn)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(record_log, "_CHUNK_BYTES", 4)
        with path.open("rb") as file:
            found = list(record_log.lines_backward(file, len(whole + torn)))[::-1]
        record_log.open_to_extend(path, 1000).close()
    assert [line for _, line in found] == lines
    assert [end for end, _ in found] == [at + 1 for at, byte in enumerate(whole) if byte == ord("\n")]
    assert path.read_bytes() == whole
