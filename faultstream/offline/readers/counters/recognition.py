"""Says which series are counters: by the user's flags, the file's types, the name, and last the values.

Values alone cannot tell a counter from a disk that fills, so the more a name suggests a level, the more the
values must show. All series of one metric have one type, so a quiet series follows its busy siblings.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from typing import NamedTuple

from faultstream.detectors.base import Floats
from faultstream.errors import quoted
from faultstream.offline.readers.counters import evidence
from faultstream.offline.readers.dataset import Samples
from faultstream.offline.readers.headers import NAMELESS, series_name
from faultstream.offline.readers.options import ReadOptions
from faultstream.series import fold_series, metric_of, parse_series
from faultstream.streams.conventions import meaning_as_rate, words_of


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
_GROWS = Reading(False, f"it only rises, but so may a level; {_OR_COUNTER}", is_surprising=True)
_DECLARED = Reading(True, f"the file says that it is a counter; {_OR_GAUGE}")


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\S)(?:{pattern})(?!\S)")


# These are matched against a metric's name, spelled out as lower-case words.
_COMPUTED = _words(
    r"/s|rate(?! limit)|ratio|percent|percentage|pct|%|[rqt]ps|rpm|per|avg|average|mean|median|p\d{2,4}"
)
_ACCUMULATED = _words(
    "cpu .*(seconds|time|ticks|usec|nanos(econds)?)|(seconds|time|duration|latency|bytes|size) (sum|count)$"
)
_STATES = _words(
    "current|active(?! opens)|open|pending|queued|backlog|lag|waiting|outstanding|in ?(flight|progress|use)"
    "|ready|idle|live|running|connected|established|blocked|delayed|un\\w+ed|reserved|cached"
    "|concurren(t|cy)|size|length|depth|used|usage|utili[sz]ation|free|available|max|min|(?<!rate )limit"
    "|target|latency|duration|response time|age|uptime|timestamp|(start|boot) time|last|offset|version"
    "|(seconds|bytes|requests|errors) created$"
)
_EVENTS = _words(
    "req(uest)?s?|responses|calls|queries|commands|transactions|commits?|operations|ops|hits|misses|packets"
    "|err(or)?s?|fail(ed|ures?)|faults|exceptions|timeouts|retries|drop(s|ped)|rejected|[1-5]xx"
    "|rx|tx|received?|recv|sent|transmit(ted)?|reads?|writes?|written|io"
    "|accepted|handled|processed|served|completed|published|counter"
)
_STORE = (
    "mem|memory|memstats|rss|heap|swap|disk|fs|filesystem|storage|space|inodes|fds|queue|threads?|goroutines"
)
_UNIT = "( (bytes|[kmg]i?b|count|total|celsius))*$"
_STORES = _words(_STORE)
_STORE_LEVELS = _words(f"({_STORE}){_UNIT}")
# The last word of a name says what is measured: `user_logins` counts logins, and `logged_in_users` users.
_PLAIN_LEVELS = _words(
    f"({_STORE}|queue messages|cache|load( \\d+)?|users|vus|workers|replicas|pods|temp(erature)?){_UNIT}"
)
_LEVELS_OR_TOTALS = _words(
    f"(cpu|messages|files|clients|sessions|conn(ection)?s?|entries|items|keys|objects|series|docs){_UNIT}"
)
_FLOWS = _words(f"(allocat|deliver|creat|consum|dequeu|ack(nowledg)?)(ed|ions|s)?{_UNIT}")
_TIMES = _words("cpu|time|(milli|micro|nano)?seconds|ms")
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
        else:
            readings.update(_by_values(metric, names, series))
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


def _by_values(
    metric: str, names: Sequence[str], series: Mapping[str, Samples]
) -> Iterator[tuple[str, Reading]]:
    """Take a metric for a counter if more of its series rise like one than fall like a gauge."""
    if not (others := [name for name in names if not evidence.falls_often(series[name][1])]):
        return
    if NAMELESS.fullmatch(metric):
        # These may come from several queries, so each is judged apart. Only rare errors follow the rest.
        counters = {name for name in others if evidence.rises_like_count(*series[name])}
        counters |= {name for name in others if counters and _counts_errors(name)}
    else:
        is_counter, gauges = _test_for(words_of(metric)), len(names) - len(others)
        rising = (True for name in others if is_counter(name, series[name]))
        counters = set(others) if len(others) > gauges and any(islice(rising, gauges, None)) else set()
    is_expected_to_grow = _COMPUTED.search(words := words_of(metric)) or _STORE_LEVELS.search(words)
    for name in others:
        if name in counters:
            yield name, _RISES
        elif not is_expected_to_grow and _might_be_counter(name, series[name][1]):
            yield name, _GROWS


def _might_be_counter(name: str, values: Floats) -> bool:
    if len(values) < evidence.LEAST_SAMPLES or not evidence.only_rises(values, 1, rises_per_fall=3):
        return False
    return evidence.only_rises(values, 3) or evidence.keeps_its_gains(values) or _counts_errors(name)


def _test_for(words: str) -> Callable[[str, Samples], bool]:
    """Return what a series must show to be a counter, by how plainly its metric is named for a level."""
    is_accumulated = _ACCUMULATED.search(words)
    if _COMPUTED.search(words) or (
        not is_accumulated and (_STATES.search(words) or _PLAIN_LEVELS.search(words))
    ):
        return lambda _name, _samples: False
    counts_events = is_accumulated or _EVENTS.search(words)
    is_store = _STORES.search(words) and not _FLOWS.search(words)
    may_be_level = _LEVELS_OR_TOTALS.search(words) and not words.startswith("total ")

    def is_counter(name: str, samples: Samples) -> bool:
        values = samples[1]
        if evidence.keeps_its_gains(values) and _counts_errors(name):
            return True
        if counts_events:
            return evidence.rises_steadily(*samples) or evidence.counts_up(values)
        if not evidence.rises_like_count(*samples):
            return False
        if evidence.restarts(values):
            return True
        if is_store or (may_be_level and not evidence.has_long_run(values)):
            return False
        return evidence.is_whole(values) or bool(_TIMES.search(words))

    return is_counter


def _counts_errors(name: str) -> bool:
    return meaning_as_rate(name).measure == "errors"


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
