"""Says which series are counters: by the user's flags, the file's types, the name, and last the values.

Values alone cannot tell a counter from a disk that fills, so a name that says it is a level or a rate is
believed. All series of one metric have one type, so a quiet series follows its busy siblings.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from typing import NamedTuple

from faultstream.errors import quoted
from faultstream.offline.readers.counters import evidence
from faultstream.offline.readers.dataset import Samples
from faultstream.offline.readers.headers import NAMELESS, series_name
from faultstream.offline.readers.options import ReadOptions
from faultstream.series import fold_series, metric_of, parse_series
from faultstream.streams.conventions import measure_of, words_of


class Reading(NamedTuple):
    """What a series was taken for, and why."""

    is_counter: bool
    why: str
    is_surprising: bool = False
    """Whether the name suggests otherwise, so that the user is told."""


_OR_GAUGE, _OR_COUNTER = "if it is none, give --gauges", "if it is a counter, give --counters"
_NAMED = Reading(True, f"it is named like a counter; {_OR_GAUGE}")
_RISES = Reading(True, f"its metric only rises, apart from restarts; {_OR_GAUGE}", is_surprising=True)
_FALLS = Reading(False, f"it is named like a counter but often falls; {_OR_COUNTER}", is_surprising=True)
_CAPACITY = Reading(False, f"its total is a capacity; {_OR_COUNTER}", is_surprising=True)
_DECLARED = Reading(True, f"the file says that it is a counter; {_OR_GAUGE}")


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\S)(?:{pattern})(?!\S)")


# These are matched against a metric's name, spelled out as lower-case words.
_COMPUTED = _words(r"/s|rate|ratio|percent|percentage|pct|%|[rqt]ps|rpm|per|avg|average|mean|median|p\d{2,4}")
_ACCUMULATED = _words(
    "cpu .*(seconds|time|ticks|usec|nanoseconds)|(seconds|duration|latency|bytes|size) (sum|count)$"
)
_MOMENTARY = _words(
    "current|active|open|pending|queued|queue$|backlog|lag|waiting|outstanding|in ?flight|in ?progress"
    "|concurren(t|cy)|size|length|depth|used|usage|utili[sz]ation|free|available|max|min|limit|target"
    "|latency|duration|response time|age|uptime|timestamp|(start|boot) time|created$|last|offset|version"
)
_EVENTS = _words(
    "req(uest)?s?|responses|calls|queries|commands|transactions|commits?|operations|ops|hits|misses|packets"
    "|err(or)?s?|fail(ed|ures?)|faults|exceptions|timeouts|retries|drop(s|ped)|rejected|[1-5]xx"
    "|rx|tx|received?|recv|sent|transmit(ted)?|reads?|writes?|written|io"
    "|accepted|handled|processed|served|completed|published|counter"
)
_LEVELS = _words(
    "cpu|load|mem|memory|rss|heap|swap|cache|disk|fs|filesystem|storage|space|inodes|files|fds|queue|messages"
    "|users?|vus|threads?|goroutines|workers|clients|sessions|conn(ection)?s?|replicas|pods|temp(erature)?"
)
_CAPACITIES = _words(
    "(mem|memory|ram|heap|swap|disk|fs|filesystem|storage|space|capacity|inodes|cores|cpus|slots)"
    "( (bytes|[kmg]i?b))? total$"
)


def readings_of(
    series: Mapping[str, Samples], options: ReadOptions, declared: Mapping[str, bool], notes: list[str]
) -> dict[str, Reading]:
    """Return a reading for each counter, and for each gauge that could be mistaken for one."""
    by_metric: dict[str, list[str]] = defaultdict(list)
    for name in series:
        by_metric[metric_of(name)].append(name)
    known = {metric.lower() for metric in by_metric}
    readings: dict[str, Reading] = {}
    for metric, names in by_metric.items():
        if metric in declared:
            readings |= dict.fromkeys(names if declared[metric] else (), _DECLARED)
        elif _is_named_like_counter(names[0], metric.lower(), known):
            readings.update(_unless_plainly_gauges(metric, names, series))
        elif NAMELESS.fullmatch(metric):
            readings |= dict.fromkeys(_rising_without_name(names, series), _RISES)
        else:
            readings |= dict.fromkeys(_rising(metric, names, series), _RISES)
    return readings | _chosen(by_metric, options, notes)


def _is_named_like_counter(name: str, metric: str, known: Collection[str]) -> bool:
    stem, _, ending = metric.rpartition("_")
    if ending == "bucket":
        return not {"le", "vmrange"}.isdisjoint(parse_series(name)[1])
    if ending in ("sum", "count"):
        # Without its pair, a _sum or _count metric may well be a gauge, such as thread_count.
        return f"{stem}_sum" in known and f"{stem}_count" in known
    return ending == "total" and bool(stem)


def _unless_plainly_gauges(
    metric: str, names: Sequence[str], series: Mapping[str, Samples]
) -> Iterator[tuple[str, Reading]]:
    is_capacity = _CAPACITIES.search(words_of(metric))
    falling = {name for name in names if evidence.falls_often(series[name][1])}
    for name in names:
        if name in falling:
            yield name, _FALLS
        elif (is_capacity or 2 * len(falling) >= len(names)) and not evidence.rises_steadily(*series[name]):
            yield name, _CAPACITY if is_capacity else _FALLS
        else:
            yield name, _NAMED


def _rising_without_name(names: Sequence[str], series: Mapping[str, Samples]) -> list[str]:
    """Judge each series apart, since they may come from several queries. Only rare errors follow the rest."""
    others = [name for name in names if not evidence.falls_often(series[name][1])]
    rising = {
        name
        for name in others
        if evidence.rises_steadily(*series[name]) and not evidence.is_ramp_or_size(series[name][1])
    }
    return [name for name in others if name in rising or (rising and measure_of(name) == "errors")]


def _rising(metric: str, names: Sequence[str], series: Mapping[str, Samples]) -> list[str]:
    """Return a metric's series that may be counters, if more of them rise like one than fall like a gauge."""
    words = words_of(metric)
    counts_events = bool(_EVENTS.search(words) or _ACCUMULATED.search(words))
    is_level = _MOMENTARY.search(words) or (_LEVELS.search(words) and not counts_events)
    if _COMPUTED.search(words) or (is_level and not _ACCUMULATED.search(words)):
        return []

    def rises(name: str) -> bool:
        times, values = series[name]
        if counts_events:
            return evidence.rises_steadily(times, values) or evidence.counts_up(values)
        if not evidence.rises_steadily(times, values) or evidence.is_ramp_or_size(values):
            return False
        return "seconds" in words or evidence.is_whole(values)

    others = [name for name in names if not evidence.falls_often(series[name][1])]
    gauges = len(names) - len(others)
    rising = (True for name in others if rises(name))
    return others if len(others) > gauges and any(islice(rising, gauges, None)) else []


def _chosen(
    by_metric: Mapping[str, Sequence[str]], options: ReadOptions, notes: list[str]
) -> dict[str, Reading]:
    """Apply --counters and --gauges. The selector with more labels wins, and then the more exact name."""
    rules = [
        (*parse_series(series_name(selector.strip())), selector, flag)
        for flag, selectors in (("--counters", options.counters), ("--gauges", options.gauges))
        for selector in selectors
    ]
    chosen: dict[str, Reading] = {}
    for pattern, labels, selector, flag in sorted(
        rules, key=lambda r: (len(r[1]), len(r[0].replace("*", "")))
    ):
        pattern = "*" if labels and pattern == "value" else pattern
        metrics = [each for each in by_metric if each == pattern or fnmatchcase(each, pattern)]
        names = [name for metric in metrics for name in by_metric[metric] if _has_labels(name, labels)]
        chosen |= dict.fromkeys(names, Reading(flag == "--counters", f"{flag} names it"))
        if not names:
            notes.append(f"{flag} {quoted(selector)} applies to no series")
    return chosen


def _has_labels(name: str, wanted: Mapping[str, str]) -> bool:
    spellings = (name, fold_series(name)[0]) if wanted else (name,)
    return not wanted or any(wanted.items() <= parse_series(each)[1].items() for each in spellings)
