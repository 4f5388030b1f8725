"""Tells from its path which run, telemetry or prediction a file of the published study's data set holds.

A path's folders must match too, because the pilot runs that the study excluded have the same file names.
"""

import re
from dataclasses import dataclass
from functools import partial

from faultstream.offline.study.design import SCENARIOS
from faultstream.offline.study.records import Identity

_ARMS = ("random", "coverage", "llm-claude", "llm-llama", "llm-mistral")
_SLOTS = 3
_SCENARIO_SLOTS = {scenario: index * _SLOTS // len(SCENARIOS) for index, scenario in enumerate(SCENARIOS)}
_OVERHEAD_SCENARIO = "p1"

_CLUSTER = "(?P<cluster>bench-[ab])"
_TOOL = "(?P<tool>chaos-mesh|litmus)"
_ARM = f"(?P<arm>{'|'.join(_ARMS)})"
_DIGITS = "[1-9][0-9]{0,5}"
_NUMBER = f"(?P<number>{_DIGITS})"


def _pattern(stem: str) -> re.Pattern[str]:
    # Some unzip tools also decompress the sidecars (the telemetry files), which removes their ".gz".
    return re.compile(rf"(?:^|/)(?P<stem>{stem})(?:\.json|(?P<sidecar>\.timeseries\.json(?:\.gz)?))\Z")


_BENCHMARK = _pattern(f"{_CLUSTER}/{_TOOL}/(?P<scenario>{'|'.join(SCENARIOS)})/run-{_NUMBER}")
_OVERHEAD = _pattern(f"{_CLUSTER}/overhead/(?:baseline|{_TOOL}-(?P<config>idle|fault))/run-{_NUMBER}")
_INJECTION = _pattern(f"ml/campaigns/{_ARM}/campaign-(?P<campaign>{_DIGITS})/injection-{_NUMBER}")
_SAMPLE = _pattern(f"ml/hypotheses/{_ARM}/candidate-(?P<candidate>C[0-9][0-9])/sample-{_NUMBER}")
_ARCHIVE_FOLDER = re.compile(f"/(?:{_CLUSTER}/(?:{_TOOL}|overhead[^/]*)|ml/(?:campaigns|hypotheses))/")


@dataclass(frozen=True)
class Sidecar:
    """The file of 5 s telemetry that belongs to a run."""

    of: Identity


@dataclass(frozen=True)
class PredictionFile:
    """The file of one answer of a model."""

    path: str
    arm: str
    candidate: str
    number: int


Entry = Identity | Sidecar | PredictionFile


def locate(path: str) -> Entry | None:
    """Identify a file by the end of its path, ignoring any leading folders. Return None if it is unknown.

    >>> run = locate("copy/data-v2/bench-a/litmus/n3/run-17.json")
    >>> run.path, run.slot
    ('bench-a/litmus/n3/run-17.json', 1)
    >>> locate("data-v2/bench-a/overhead-tainted-128Mi/baseline/run-1.json") is None
    True
    """
    if match := _BENCHMARK.search(path) or _OVERHEAD.search(path) or _INJECTION.search(path):
        return Sidecar(_run_identity(match)) if match["sidecar"] else _run_identity(match)
    if (match := _SAMPLE.search(path)) and not match["sidecar"]:
        return PredictionFile(f"{match['stem']}.json", match["arm"], match["candidate"], int(match["number"]))
    return None


def is_inside(path: str) -> bool:
    """Whether an absolute path is in the data set's folders, including those of the excluded pilot runs."""
    return _ARCHIVE_FOLDER.search(path) is not None


def run_order(run: Identity) -> tuple[int, int, int, int, str]:
    """Sort runs in the study's order (run-10 before run-2), on which its seeded bootstraps depend."""
    if run.arm is not None and run.campaign is not None:
        return 2, _ARMS.index(run.arm), run.campaign, run.number, run.path
    return int(run.role == "overhead"), 0, 0, 0, run.path


def sample_order(sample: PredictionFile) -> tuple[int, str, int]:
    return _ARMS.index(sample.arm), sample.candidate, sample.number


def _run_identity(match: re.Match[str]) -> Identity:
    fields = match.groupdict()
    # The campaigns' paths name no cluster or tool, since all campaigns used the same ones.
    cluster, tool = fields.get("cluster", "ml"), fields.get("tool", "litmus")
    path, number = f"{match['stem']}.json", int(match["number"])
    run = partial(Identity, path=path, cluster=cluster, tool=tool, number=number)
    if arm := fields.get("arm"):
        # Each arm's ten campaigns were assigned round-robin to three copies ("slots") of the application.
        campaign = int(match["campaign"])
        slot = (10 * _ARMS.index(arm) + campaign - 1) % _SLOTS
        return run(role="injection", arm=arm, campaign=campaign, slot=slot)
    if scenario := fields.get("scenario"):
        target = SCENARIOS[scenario].target
        return run(role="benchmark", scenario=scenario, target=target, slot=_SCENARIO_SLOTS[scenario])
    if match["config"] == "fault":
        target = SCENARIOS[_OVERHEAD_SCENARIO].target
        return run(role="overhead", config="fault", scenario=_OVERHEAD_SCENARIO, target=target)
    return run(role="overhead", config=match["config"] or "baseline")
