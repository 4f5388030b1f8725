"""Finds how two runs' experiments differ. A pass under a milder experiment proves no fix."""

import math
import re
from collections.abc import Iterator

from faultstream.durations import format_duration
from faultstream.events import FaultVerdict
from faultstream.runs import wording
from faultstream.runs.figures import THROUGHPUT
from faultstream.runs.finished import FinishedRun
from faultstream.streams.stages.verdict import name_of, setup_of

_ALL_OR_NOTHING = ("kill", "container-kill", "pause", "partition")
_BY_SHARE = ("loss", "http-error")
_HITS = re.compile(r"it hit ([\d,]+) of ([\d,]+) requests")
_CLEAR_SHARE = 0.25
"""The share by which two measurements must differ to count as different."""


def differences_between(before: FinishedRun, after: FinishedRun) -> Iterator[str]:
    """Yield each difference in words: in faults, injector, phases, checks and load."""
    runs = before, after
    faults = [[name_of(fault) for fault in run.verdict.faults] for run in runs]
    short, long = sorted(zip(faults, runs, strict=True), key=lambda each: len(each[0]))
    # A run that was stopped never reached its later faults.
    cut_short = short[1].verdict.outcome != "pass" and short[0] == long[0][: len(short[0])]
    if not cut_short:
        yield from _unlike("the faults", *(", ".join(names) for names in faults))
    yield from _unlike("the injector", *(run.labels.get("injector", "") for run in runs))
    planned = [{phase.name: phase.planned_s for phase in run.verdict.phases} for run in runs]
    for name in filter(planned[1].__contains__, planned[0]):
        yield from _unlike(f"the {name} phase", *(format_duration(each[name]) for each in planned))
    checks = [{check.name for check in run.verdict.checks} for run in runs]
    yield from (f'the check "{name}" is gone' for name in sorted(checks[0] - checks[1]))
    yield from (f'the check "{name}" is new' for name in sorted(checks[1] - checks[0]))

    earlier, later = map(_setup, runs)
    is_complete = "the load" in earlier and "the load" in later
    for what in earlier | later:
        if (what in earlier and what in later) or (is_complete and not what.startswith("the check")):
            yield from _unlike(what, earlier.get(what, ""), later.get(what, ""))
    if not is_complete:
        yield from _measured(before, after)


def _setup(run: FinishedRun) -> dict[str, str]:
    return run.verdict.setup or (setup_of(run.recording.started) if run.recording else {})


def _measured(before: FinishedRun, after: FinishedRun) -> Iterator[str]:
    """Compare what was measured, for runs that did not store the settings of their faults and load."""
    for earlier, later in zip(before.verdict.faults, after.verdict.faults, strict=False):
        if name_of(earlier) == name_of(later):
            yield from _strengths(earlier, later)
    rates = [run.load.means.get((THROUGHPUT, "baseline")) for run in (before, after)]
    if rates[0] and rates[1] and not math.isclose(rates[0], rates[1], rel_tol=_CLEAR_SHARE):
        yield f"the load: {rates[0]:.3g} requests a second before, {rates[1]:.3g} after"
    if before.verdict.checks and not (_setup(before) and _setup(after)):
        for old, new in zip(before.verdict.checks, after.verdict.checks, strict=False):
            if old.name == new.name and "x the baseline" not in old.detail and old.bound != new.bound:
                yield f'the check "{old.name}" has another bound'
                break


def _strengths(earlier: FaultVerdict, later: FaultVerdict) -> Iterator[str]:
    what = f"the {wording.fault_name(earlier)}"
    lengths = [fault.end - fault.start for fault in (earlier, later) if fault.start and fault.end]
    if len(lengths) == 2 and lengths[1] < (1 - _CLEAR_SHARE) * lengths[0]:
        yield f"{what}: lasted {format_duration(lengths[0])} before, {format_duration(lengths[1])} after"
    shares = [share for fault in (earlier, later) if (share := _share_hit(fault))]
    if len(shares) == 2 and earlier.kind in _BY_SHARE:
        if not math.isclose(shares[0], shares[1], rel_tol=_CLEAR_SHARE):
            yield f"{what}: hit {shares[0]:.0%} of requests before, {shares[1]:.0%} after"
    elif earlier.kind not in _ALL_OR_NOTHING:
        yield f"{what}: its strength is not on record for both runs"


def _share_hit(fault: FaultVerdict) -> float | None:
    found = _HITS.search(fault.detail)
    hits, requests = (int(number.replace(",", "")) for number in found.groups()) if found else (0, 0)
    return hits / requests if requests else None


def _unlike(what: str, *sides: str) -> Iterator[str]:
    before, after = sides
    if before != after:
        yield f"{what}: {before or 'none'} before, {after or 'none'} after"
