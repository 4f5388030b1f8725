"""A stream's frames are packed, and must come back exactly, whenever the reader joins."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faultstream.codec import DecodeError, Decoder, Encoder, UnknownNames, decode, encode
from faultstream.codec.records import NAMES_EVERY
from faultstream.events import Frame, Progress
from faultstream.streams.state import pack, unpack
from faultstream.values import Values

NAMES = tuple(f'container_cpu_usage_seconds:rate{{namespace="shop",pod="é-{n}"}}' for n in range(300))


def frame(names=NAMES, time=0.0, run="run", **fields):
    values = [time + n / 7 for n in range(len(names))]
    return Frame(run=run, source="source", time=time, series=tuple(names), values=values, **fields)


def packed(*frames):
    return list(map(Encoder().encode, frames))


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 1), st.lists(st.sampled_from("stuvwxyz")))))
def test_any_changes_of_names_come_back_through_a_checkpoint(steps):
    encoder, decoder = Encoder(), Decoder()
    for time, (run, part, names) in enumerate(steps):
        sent = frame(names, time, run, part=part, parts=2)
        assert decoder.decode(encoder.encode(sent)) == sent
        decoder = unpack(pack(decoder), Decoder)


@given(st.lists(st.none() | st.floats(allow_nan=False)))
def test_any_numbers_come_back_bit_for_bit(values):
    [sent] = Frame.split("run", "source", 1.5, list(map(str, range(len(values)))), values)
    assert repr(decode(*packed(sent)).values) == repr(values)


def test_what_a_frame_says_of_its_values_comes_back():
    marks = {"at_least": ("a",), "pending": ("a",), "infinite": {"b": -1}, "ranges_s": {"a": 60.0}}
    sent = frame("ab", optional=("b",), unread=("c",), waiting_since=0.0, **marks)
    assert decode(*packed(sent)) == sent


def test_a_frame_of_an_array_is_written_like_one_of_a_list():
    [listed] = Frame.split("run", "source", 0.0, "ab", [1.0, None])
    [wrapped] = Frame.split("run", "source", 0.0, "ab", Values(np.array([1.0, math.nan])))
    assert (encode(wrapped), packed(wrapped), pack(wrapped)) == (encode(listed), packed(listed), pack(listed))


def test_a_sample_takes_under_15_bytes_though_a_pod_is_replaced_at_every_step():
    frames = [frame((*NAMES[:n], f"new-{n}", *NAMES[n + 1 :]), n) for n in range(2 * NAMES_EVERY)]
    assert sum(map(len, packed(*frames))) / (len(frames) * len(NAMES)) < 15


@pytest.mark.parametrize("part", [0, 7])
def test_a_consumer_that_joins_late_waits_for_the_names_and_never_guesses_them(part):
    frames = [frame(NAMES[n // 3 :][:5], n, part=part, parts=8) for n in range(NAMES_EVERY + 5)]
    decoder, read = Decoder(), []
    for record in packed(*frames)[1:]:
        try:
            read.append(decoder.decode(record))
        except UnknownNames:
            assert not read
    assert read == frames[NAMES_EVERY - part :]


def test_a_lost_change_of_names_is_noticed():
    first, _lost, third = packed(frame("ab"), frame("ac"), frame("ac"))
    decoder = Decoder()
    decoder.decode(first)
    with pytest.raises(UnknownNames):
        decoder.decode(third)


def test_a_restarted_producer_needs_no_memory_and_its_names_are_shared():
    decoder = Decoder()
    first, *later = map(decoder.decode, [*packed(frame(), frame()), *packed(frame())])
    assert [each.series is first.series for each in later] == [True, True]


def test_the_names_of_a_run_that_is_over_are_dropped():
    encoder, decoder = Encoder(), Decoder()
    for run in ("over", "going"):
        decoder.decode(encoder.encode(frame(run=run)))
    encoder.forget("over")
    decoder.keep_only({"going"})
    assert list(decoder.layouts) == ["going"]
    assert decode(encoder.encode(frame(run="over"))) == frame(run="over")


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ({"series": [[0, 1], 7]}, r"\$\.series\[1\]"),
        ({"series": ["a"]}, "1 series but 2 values"),
        ({"series": [[0, 2]] * 1000}, "more series than its 2 values"),
        ({"series": [[-1, 1]]}, r"no slice \[-1, 1\]"),
        ({"series": [[0, 3]]}, r"no slice \[0, 3\]"),
        ({"base": None}, "has 0 series, and no slice"),
        ({"values": "AAAA"}, "3 bytes"),
        ({"values": "?"}, "base64"),
        ({"parts": 0}, "has no part 0"),
        ({"time": 1e20}, r"its time of 1e\+20 is not a date"),
        ({"v": 99}, "format version 99"),
    ],
)
def test_a_damaged_frame_is_refused_with_the_reason_and_harms_no_later_one(damage, reason):
    first, second = packed(frame("ab"), frame("ac"))
    decoder = Decoder()
    decoder.decode(first)
    with pytest.raises(DecodeError, match=reason):
        decoder.decode(json.dumps(json.loads(second) | damage).encode())
    assert decoder.decode(second) == frame("ac")


@pytest.mark.parametrize("time", [1e20, -1e20, 1.7e12])
def test_a_time_that_is_no_date_is_refused(time):
    with pytest.raises(DecodeError, match="not a date"):
        decode(encode(Progress(run="run", source="source", time=time)))
