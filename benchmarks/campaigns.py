"""Compare the strategies on campaigns drawn from outcomes that were measured once.

    python -m benchmarks.campaigns [SPACE]... [--measure-only] [--published FILE]

Measuring injects every candidate of a space into the sandbox, and is kept under .cache/campaigns. Prints a
Markdown table for each space. benchmarks/README.md has the method.
"""

import argparse
import asyncio
import dataclasses
import itertools
import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from faultstream.campaigns.folder import CampaignFolder, Outcome, Weakness, read_outcomes
from faultstream.campaigns.space import Space, load_space
from faultstream.campaigns.strategies import STRATEGIES
from faultstream.campaigns.strategies.adaptive import Adaptive, Priors
from faultstream.campaigns.strategies.base import Strategy, StrategyContext, simulate
from faultstream.detectors.base import Floats
from faultstream.runs.evaluation import area

ROOT = Path(__file__).parents[1]
CACHE = ROOT / ".cache/campaigns"
SPACES = {
    "example": ROOT / "examples/sandbox/campaign.yaml",
    "held-out": ROOT / "benchmarks/campaign-held-out.yaml",
}
CAMPAIGNS = 200

_RESAMPLES = 2000
_ALREADY_BROKEN_RPS = 48
# With no variance to explain, a verdict says only what has been found already.
_NOT_LEARNING = Priors(template=0, kind=0, category=0, target=0, across_signals=1, optimism=0)
_CONTENDERS: dict[str, Callable[[StrategyContext], Strategy]] = {
    **{name: STRATEGIES[name] for name in ("random", "coverage", "adaptive")},
    "adaptive, not learning": partial(Adaptive, priors=_NOT_LEARNING),
}


@dataclass(frozen=True)
class Truth:
    space: Space
    weaknesses: Mapping[str, tuple[Weakness, ...]]
    """By candidate."""


def measure(name: str, cache: Path) -> Truth:
    """A campaign whose budget is the whole space measures it, and resumes where it was cut off."""
    space, out = load_space(SPACES[name]), cache / name
    manifest, size = CampaignFolder(out).manifest(), len(space.candidates)
    if not manifest or manifest.digest != space.digest or len(read_outcomes(out)) < size:
        flags = ["--strategy", "random", "--seed", "0", "--budget", str(size), "--out", str(out)]
        command = [sys.executable, "-m", "faultstream", "campaign", str(space.path), *flags]
        subprocess.run(command, stdout=sys.stderr, check=True)
    return Truth(space, {outcome.candidate.id: outcome.weaknesses for outcome in read_outcomes(out)})


def published(path: Path) -> Truth:
    """The study gives no candidate's signals, only its throughput, and that for 26 candidates of the 36.

    Those that it found below 48 requests a second met a broken system, and are left out.
    """
    space = load_space(ROOT / "examples/deathstarbench/campaign.yaml")
    rows = json.loads(path.read_text())["ground_truth"]
    sound = {name: row for name, row in rows.items() if row["median_throughput_rps"] >= _ALREADY_BROKEN_RPS}
    candidates = tuple(candidate for candidate in space.candidates if candidate.id in sound)
    weaknesses = {
        each.id: (Weakness("throughput", each.target),)
        * (sound[each.id]["throughput_direction"] == "degrade")
        for each in candidates
    }
    return Truth(dataclasses.replace(space, candidates=candidates, signals=("throughput",)), weaknesses)


async def draw(truth: Truth, make: Callable[[StrategyContext], Strategy]) -> Floats:
    """Return a discovery curve for each seed."""
    space, curves = truth.space, []
    for seed in range(1, CAMPAIGNS + 1):
        strategy = make(StrategyContext(space=space, seed=seed, budget=space.budget))
        outcomes = await simulate(space, strategy, space.budget, lambda each: truth.weaknesses[each.id])
        curves.append(_curve(outcomes))
    return np.array(curves, float)


def with_hindsight(truth: Truth) -> Floats:
    """The curve of one who knows every outcome, and always takes the most new weaknesses."""
    found: set[Weakness] = set()
    curve = []
    for _ in range(truth.space.budget):
        found.update(max(truth.weaknesses.values(), key=lambda each: len(set(each) - found)))
        curve.append(len(found))
    return np.array([curve], float)


async def table(truth: Truth) -> Iterator[str]:
    curves = {name: await draw(truth, make) for name, make in _CONTENDERS.items()}
    curves["greedy, with hindsight"] = with_hindsight(truth)
    return _lines(truth, curves)


def _lines(truth: Truth, curves: Mapping[str, Floats]) -> Iterator[str]:
    every = set().union(*truth.weaknesses.values())
    harmful = sum(map(bool, truth.weaknesses.values()))
    yield f"{harmful} of {len(truth.weaknesses)} candidates show one or more of {len(every)} weaknesses.\n"
    yield "| Strategy | Median AUC | Quartiles | Against random (95% interval) | Median found |"
    yield "|---|---|---|---|---|"
    rng, chance = np.random.default_rng(0), _areas(curves["random"])
    for name, own in curves.items():
        areas = _areas(own)
        low, median, high = np.percentile(areas, [25, 50, 75])
        ours, theirs = (
            np.median(rng.choice(each, (_RESAMPLES, len(each))), axis=1) for each in (areas, chance)
        )
        least, most = np.percentile(ours / theirs - 1, [2.5, 97.5])
        gain = (
            "" if name == "random" else f"{median / np.median(chance) - 1:+.0%} ({least:+.0%} to {most:+.0%})"
        )
        yield f"| {name} | {median:g} | {low:g} to {high:g} | {gain} | {np.median(own[:, -1]):g} |"


def _curve(outcomes: list[Outcome]) -> list[int]:
    return list(map(len, itertools.accumulate((set(each.weaknesses) for each in outcomes), set.union)))


def _areas(curves: Floats) -> Floats:
    return np.array([area(curve) for curve in curves.tolist()])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("spaces", nargs="*", metavar="SPACE", help=f"of {', '.join(SPACES)}; all by default")
    parser.add_argument("--cache", type=Path, default=CACHE)
    parser.add_argument("--measure-only", action="store_true")
    parser.add_argument("--published", type=Path, help="the study's component4-scoring-min5.json")
    arguments = parser.parse_args()
    if unknown := set(arguments.spaces) - set(SPACES):
        parser.error(f"there is no space {unknown.pop()}")
    names = arguments.spaces or list(SPACES)
    with ThreadPoolExecutor() as pool:
        truths = dict(zip(names, pool.map(partial(measure, cache=arguments.cache), names), strict=True))
    if arguments.published:
        truths["published"] = published(arguments.published)
    for name, truth in () if arguments.measure_only else truths.items():
        print(f"## {name}\n", *asyncio.run(table(truth)), "", sep="\n")


if __name__ == "__main__":
    main()
