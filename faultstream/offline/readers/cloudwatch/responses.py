"""Lists the datapoints in CloudWatch's answers, as the AWS CLI prints them or as boto3's are dumped."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import Struct

from faultstream.documents import convert, parse_json
from faultstream.errors import InputError, quoted

STATISTICS = ("Average", "Sum", "Minimum", "Maximum", "SampleCount")
_Time = str | float


class _Message(Struct, rename="pascal"):
    code: str = ""
    value: str = ""


class _Result(Struct, rename="pascal"):
    timestamps: list[_Time]
    values: list[float | None]
    id: str = ""
    label: str | None = None
    status_code: str = "Complete"
    messages: list[_Message] | None = None


class _Datapoint(Struct, rename="pascal"):
    timestamp: _Time
    average: float | None = None
    sum: float | None = None
    minimum: float | None = None
    maximum: float | None = None
    sample_count: float | None = None
    extended_statistics: dict[str, float] | None = None
    unit: str | None = None


class _Answer(Struct, rename="pascal"):
    metric_data_results: list[_Result] = []
    datapoints: list[_Datapoint] | None = None
    label: str | None = None
    messages: list[_Message] | None = None
    next_token: str | None = None


class Subject(NamedTuple):
    """What an answer says of the metric that some datapoints measure."""

    label: str
    id: str = ""
    statistic: str = ""
    unit: str = ""


@dataclass
class Part:
    """The datapoints that one answer, or one page of it, has for one series."""

    subject: Subject
    times: list[_Time] = field(default_factory=list)
    values: list[float | None] = field(default_factory=list)
    status: str = "Complete"


def parts_of(text: str, origin: str, notes: list[str]) -> list[Part]:
    """Read one answer, a list of them, or several that were appended to one file."""
    # JSON has no line break within a string, so this finds only the places where one document ends.
    joined, count = re.subn(r"(?<=[}\]])(?=\s*\n\s*[{\[])", ",", text)
    parts: list[Part] = []
    messages: list[_Message] = []
    answer = _Answer()
    for document in _answers(parse_json(f"[{joined}]" if count else text, origin)):
        answer = convert(document, _Answer, origin)
        messages += answer.messages or ()
        for result in answer.metric_data_results:
            subject = Subject(result.label or result.id, result.id)
            if len(result.timestamps) != len(result.values):
                lengths = f"{len(result.timestamps):,} timestamps but {len(result.values):,} values"
                raise InputError(f"{origin}: {quoted(subject.label)} has {lengths}; export it again")
            messages += result.messages or ()
            parts.append(Part(subject, result.timestamps, result.values, result.status_code))
        if answer.datapoints is not None:
            parts += _statistics(answer.label or "", answer.datapoints)
    notes += dict.fromkeys(f"CloudWatch warned: {quoted(each.value or each.code)}" for each in messages)
    if answer.next_token:
        notes.append("the answer has more pages; ask again with its NextToken, and append them to the file")
    return parts


def _answers(document: Any) -> Iterator[Any]:
    """Put back the envelope that `--query` or jq took off."""
    items = document if isinstance(document, list) else [document]
    if items and all(isinstance(item, dict) and "Timestamp" in item for item in items):
        yield {"Datapoints": items}
        return
    for item in items:
        if isinstance(item, list):
            yield from _answers(item)
        else:
            yield {"MetricDataResults": [item]} if isinstance(item, dict) and "Timestamps" in item else item


def _statistics(label: str, datapoints: list[_Datapoint]) -> list[Part]:
    """Make a part of each statistic. A metric that was published in two units is two series."""
    parts: dict[Subject, Part] = {}
    for point in datapoints:
        basic = (point.average, point.sum, point.minimum, point.maximum, point.sample_count)
        for statistic, value in (
            *zip(STATISTICS, basic, strict=True),
            *(point.extended_statistics or {}).items(),
        ):
            if value is not None:
                subject = Subject(label, statistic=statistic, unit=point.unit or "")
                part = parts.get(subject) or parts.setdefault(subject, Part(subject))
                part.times.append(point.timestamp)
                part.values.append(value)
    return list(parts.values()) or [Part(Subject(label))]
