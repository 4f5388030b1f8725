from statistics import fmean

import pytest

from faultstream.campaigns.folder import Weakness
from faultstream.campaigns.space import load_space
from faultstream.campaigns.strategies import STRATEGIES
from faultstream.campaigns.strategies.base import StrategyContext, simulate
from tests.support.services import ROOT

STUDY = load_space(ROOT / "examples/deathstarbench/campaign.yaml")
SANDBOX = load_space(ROOT / "examples/sandbox/campaign.yaml")


def made(name, space, seed=1):
    return STRATEGIES[name](StrategyContext(space=space, seed=seed, budget=10))


def only(kind, *signals):
    return lambda each: tuple(Weakness(s, each.target) for s in signals if each.fault["kind"] == kind)


@pytest.mark.parametrize(
    ("name", "seed", "sequence"),
    [
        ("random", 1, "35 23 03 31 20 28 24 18 34 11"),
        ("random", 6, "36 26 29 34 08 23 33 21 02 15"),
        ("random", 10, "13 18 33 19 34 23 04 35 05 26"),
        ("coverage", 7, "31 10 01 25 32 11 02 26 33 12"),
    ],
)
async def test_the_studys_sequences(name, seed, sequence):
    outcomes = await simulate(STUDY, made(name, STUDY, seed), 10, lambda _: ())
    assert [outcome.candidate.id for outcome in outcomes] == [f"C{number}" for number in sequence.split()]


@pytest.mark.parametrize("name", [name for name in STRATEGIES if name != "llm"])
async def test_a_strategy_spends_the_whole_space_and_chooses_the_same_when_made_anew(name):
    outcomes = await simulate(STUDY, made(name, STUDY), 36, only("latency", "errors", "unheard of"))
    assert len({outcome.candidate.id for outcome in outcomes}) == 36
    for done in (1, 9, 35):
        choice = await made(name, STUDY).choose(STUDY.untried(outcomes[:done]), outcomes[:done])
        assert choice.candidate == outcomes[done].candidate.id


async def test_coverage_repeats_a_pair_only_when_it_has_had_them_all():
    outcomes = await simulate(SANDBOX, made("coverage", SANDBOX), 24, lambda _: ())
    assert len({(outcome.candidate.category, outcome.candidate.target) for outcome in outcomes}) == 24


@pytest.mark.parametrize("kind", ["memory", "kill"])
async def test_adaptive_finds_out_which_kind_of_fault_does_harm(kind):
    async def found(name, seed):
        outcomes = await simulate(SANDBOX, made(name, SANDBOX, seed), 12, only(kind, "errors", "latency"))
        return sum(bool(outcome.weaknesses) for outcome in outcomes)

    adaptive, chance = [[await found(name, seed) for seed in range(10)] for name in ("adaptive", "random")]
    assert fmean(adaptive) > 2 * fmean(chance)


async def test_adaptive_leaves_a_service_whose_weaknesses_are_all_found():
    def everything(candidate):
        return tuple(Weakness(signal, candidate.target) for signal in ("errors", "latency", "recovery"))

    outcomes = await simulate(SANDBOX, made("adaptive", SANDBOX), 6, everything)
    assert len({outcome.candidate.target for outcome in outcomes}) == 6
