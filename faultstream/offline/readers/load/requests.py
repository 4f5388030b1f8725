"""Counts a log of single requests in steps, by the same rules as the live load generator."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from faultstream.detectors.base import Floats, Indices, Mask
from faultstream.errors import InputError, counted
from faultstream.offline.readers.dataset import ColumnUse, Dataset, Extent, Samples
from faultstream.offline.readers.load.base import choose_step
from faultstream.offline.readers.load.roles import error_roles, throughput_role
from faultstream.offline.readers.options import ReadOptions
from faultstream.producers.load.series import SERIES, SLOW_AFTER_S, THROUGHPUT, Wait
from faultstream.producers.load.tally import StepTally

MAX_STEPS = 1_000_000
MAX_LATENCY_MS = 86_400_000

_IMPOSSIBLE_SHARE = 0.05
_PAUSE_S = 60.0
"""A log is split where no request was under way for this long, unless its users stayed."""
_STRAY_SHARE = 0.01
_STRAY_AFTER_S = 86_400.0
"""A few requests this far from all others have a wrong time."""


@dataclass(frozen=True, kw_only=True)
class Requests:
    """The rows of a log, in any order. A row stands for one request, unless the tool merged several."""

    starts: Floats
    ends: Floats
    latency_ms: Floats
    """NaN for a request that was still waiting when the log ended."""
    counts: Floats
    failures: Floats
    is_unanswered: Mask
    """The failures that got no response, such as timeouts and reset connections."""
    resolution_s: float
    """1 if the log's times were cut to whole seconds, and otherwise 0."""
    users: Samples
    """How many users ran at some times, in any order. It is empty if the log does not say."""
    written: Extent

    def users_at(self, times: Floats) -> tuple[Floats, Floats]:
        """Return the lower of the counts on either side of each time, or NaN, and how far apart they are."""
        at, counts = self.users if len(self.users[0]) else (self.ends, np.full(len(self.ends), np.nan))
        order = np.argsort(at, kind="stable")
        earlier, later = order[(np.searchsorted(at[order], times) - [[1], [0]]).clip(0, len(at) - 1)]
        return np.minimum(counts[earlier], counts[later]), at[later] - at[earlier]

    def idle_s(self) -> Floats:
        """Return how long no request was under way before each but the first, in the order of starting."""
        order = np.argsort(self.starts)
        return np.maximum(self.starts[order][1:] - np.maximum.accumulate(self.ends[order])[:-1], 0)


def instants_of(stamps: Floats) -> tuple[Floats, float]:
    """Return the likeliest true times and their resolution. A whole second stands for any time within it."""
    return (stamps + 0.5, 1.0) if (stamps % 1 == 0).all() else (stamps, 0.0)


def extent_of(stamps: Floats) -> Extent:
    return Extent(len(stamps), float(stamps.min()), float(stamps.max()))


def possible_rows(latency_ms: Floats, error: Callable[[int, str], InputError], notes: list[str]) -> Indices:
    """Return the rows with a possible latency. A clock that is set during a test spoils a few."""
    is_possible = (latency_ms >= 0) & (latency_ms <= MAX_LATENCY_MS)
    if len(wrong := np.flatnonzero(~is_possible)) > _IMPOSSIBLE_SHARE * len(latency_ms):
        cause = "a request's duration must be from 0 to a day, in milliseconds; correct or remove the line"
        raise error(int(wrong[0]), cause)
    if len(wrong):
        notes.append(f"passed over {counted(len(wrong), 'request')} with a duration not from 0 to a day")
    return np.flatnonzero(is_possible)


def dataset_of(
    origin: str, requests: Requests, options: ReadOptions, notes: list[str], columns: Sequence[ColumnUse]
) -> Dataset:
    """Return the load's series. A request counts in the step in which it ended, and waits in those before."""
    spans = _busy_spans(requests, notes)
    total = requests.counts.sum()
    step_s = choose_step(options, float(np.diff(spans).sum()), total, requests.resolution_s)
    if np.diff(spans).sum() / step_s > MAX_STEPS:
        raise InputError(f"{origin}: is over the limit of {MAX_STEPS:,} steps of {step_s:g} s; raise --step")
    times = _step_ends(spans, step_s)
    values = np.array(list(_rows(requests, times, step_s)), float)
    notes.append(
        f"{counted(int(total), 'request')}, of which {int(requests.failures.sum()):,} failed, were counted "
        f"in steps of {step_s:g} s; --step sets another"
    )
    named = dict(zip(SERIES, values.T, strict=True))
    return Dataset(
        times,
        SERIES,
        values,
        step_s,
        roles=(
            throughput_role(named[THROUGHPUT], requests.users_at(times - step_s / 2)[0]),
            *error_roles(named, step_s),
        ),
        notes=tuple(dict.fromkeys(notes)),
        columns=tuple(columns),
        written=requests.written,
    )


def _busy_spans(requests: Requests, notes: list[str]) -> Floats:
    """Return a row with the start and the end of each stretch of the log in which the load ran."""
    ends, idle_s = requests.ends[np.argsort(requests.starts)], requests.idle_s()
    usual_s = float(np.quantile(idle_s, 0.9, method="lower")) if len(idle_s) else 0
    gaps = np.flatnonzero(idle_s > max(_PAUSE_S, 10 * usual_s))
    # A silence is part of a run if the users stayed, or were not counted, and the log bridges it.
    users, unseen_s = requests.users_at(np.sort(requests.starts)[gaps + 1] - idle_s[gaps] / 2)
    have_left = users < max(1, np.median(requests.users_at(ends)[0]))
    firsts = np.append(0, gaps[have_left | (unseen_s > (np.ptp(ends) - idle_s[gaps].sum()) / 2)] + 1)
    sizes = np.diff(firsts, append=len(ends))
    # The load has begun once its first request has ended. Until then, even a healthy step is empty.
    spans = np.column_stack([np.minimum.reduceat(ends, firsts), np.maximum.reduceat(ends, firsts)])
    spans += np.array([-0.5, 0.5]) * requests.resolution_s
    apart_s = np.concatenate([[np.inf], spans[1:, 0] - spans[:-1, 1], [np.inf]])
    is_far = np.minimum(apart_s[:-1], apart_s[1:]) > _STRAY_AFTER_S
    is_stray = is_far & (sizes < max(2, _STRAY_SHARE * sizes.max())) & (sizes < sizes.max())
    if strays := int(sizes[is_stray].sum()):
        notes.append(f"passed over {counted(strays, 'request')} with a time over a day from all others")
    if pauses := np.count_nonzero(~is_stray) - 1:
        notes.append(f"left out {counted(int(pauses), 'pause')} with no request under way, as between runs")
    kept: Floats = spans[~is_stray]
    return kept


def _step_ends(spans: Floats, step_s: float) -> Floats:
    """Return the end of each step that the spans fill. A partial step would misstate every rate."""
    origin, steps = np.floor(spans[0, 0]), []
    for start, end in ((spans - origin) / step_s).tolist():
        whole = np.arange(np.ceil(start - 0.1), np.floor(end + 0.1))
        steps.append(whole if len(whole) else np.unique(np.floor([start, max(start, end - 1e-6)])))
    ends: Floats = np.round(origin + step_s * (np.unique(np.concatenate(steps)) + 1), 6)
    return ends


def _rows(requests: Requests, times: Floats, step_s: float) -> Iterator[Sequence[float | None]]:
    """Yield the values of `SERIES` for each step."""
    is_finished = ~np.isnan(requests.latency_ms)
    by_end = np.flatnonzero(is_finished)[np.argsort(requests.ends[is_finished])]
    firsts, lasts = np.searchsorted(requests.ends[by_end], np.round([times - step_s, times], 6))
    # A whole second places a request too roughly to say that a shorter one was waiting at a step's end.
    may_wait = requests.ends - requests.starts > max(SLOW_AFTER_S, requests.resolution_s)
    slow = np.flatnonzero(may_wait)[np.argsort(requests.starts[may_wait])]
    begun = np.searchsorted(requests.starts[slow], times)
    starts, waiting, slowest_s = np.sort(requests.starts), slow[:0], 0.0
    for step, time in enumerate(times.tolist()):
        waiting = np.append(waiting, slow[begun[step - 1] if step else 0 : begun[step]])
        waiting = waiting[(requests.ends[waiting] >= time) | ~is_finished[waiting]]
        ages_s = (time - requests.starts[waiting]).tolist()
        # No rate was planned, so those that wait are ranked among all that were sent since the oldest.
        since_s = max([step_s, *ages_s[:1]])
        sent = np.diff(np.searchsorted(starts, [time - since_s, time]))[0]
        tally = _tally(requests, by_end[firsts[step] : lasts[step]], slowest_s)
        totals = tally.load(end=time, duration_s=step_s, rate=sent / since_s, ages_s=ages_s)
        slowest_s = tally.slowest_s
        yield replace(totals, least_error_ratio=0).frame("", "", time).values


def _tally(requests: Requests, rows: Indices, earlier_slowest_s: float) -> StepTally:
    latency_ms, counts, failures = requests.latency_ms[rows], requests.counts[rows], requests.failures[rows]
    is_unanswered = requests.is_unanswered[rows]
    unanswered = int(failures[is_unanswered].sum())
    # A quick refusal is left out, since it would lower the latency. A reset after a long wait counts.
    is_timed = ~is_unanswered | (latency_ms > 1000 * max(SLOW_AFTER_S, earlier_slowest_s))
    return StepTally(
        responses=int(counts.sum()) - unanswered,
        error_responses=int(failures.sum()) - unanswered,
        unanswered=unanswered,
        waits=list(map(Wait, *(each[is_timed].tolist() for each in (latency_ms, counts, is_unanswered)))),
        earlier_slowest_s=earlier_slowest_s,
    )
