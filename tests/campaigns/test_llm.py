import json
from dataclasses import replace

import pytest

from faultstream.campaigns.folder import Outcome, Weakness
from faultstream.campaigns.space import load_space
from faultstream.campaigns.strategies.base import StrategyContext, simulate
from faultstream.campaigns.strategies.llm import LlmStrategy
from faultstream.errors import InputError
from tests.support import providers
from tests.support.command import faultstream, refusal
from tests.support.models import (
    add_refusal,
    chat_server,
    completion,
    confine_aws,
    converse_reply,
    cut_off,
    open_model,
    refused,
    skip_waits,
    stubbed_bedrock,
    transcript,
)

SPACE = """
target: sandbox
telemetry: {step: 0.5s}
phases: {warmup: 1s, baseline: 6s, fault: 1s, recovery: 1s}
budget: 2
checks:
  - {name: outage, series: load_error_ratio, below: 90%, during: [fault, recovery]}
targets: [compose, storage, user]
templates:
  - fault: {kind: latency, delay: 20ms}
  - fault: {kind: http-error, percent: 50}
"""


@pytest.fixture
def context(tmp_path, monkeypatch):
    skip_waits(monkeypatch)
    monkeypatch.delenv("FAULTSTREAM_MODEL_KEY", raising=False)
    (tmp_path / "campaign.yaml").write_text(SPACE)
    return StrategyContext(space=load_space(tmp_path / "campaign.yaml"), seed=1, budget=2)


def pick(candidate):
    return {"reasoning": "It is\nbusy.", "candidate": candidate}


def strategy(context, model):
    return LlmStrategy(replace(context, model=model, max_tokens=256))


async def second_choice(context, model):
    first, *untried = context.space.candidates
    history = [Outcome(number=1, candidate=first, weaknesses=(Weakness("latency", "compose"),))]
    return await strategy(context, model).choose(untried, history)


async def test_the_model_sees_the_system_the_history_and_the_untried(context, tmp_path):
    with chat_server(f"Sure:\n```json\n{json.dumps(pick(' c05'))}\n```") as server:
        choice = await second_choice(context, open_model(server.model, tmp_path))
    assert (choice.candidate, choice.rationale, choice.attempts) == ("C05", "It is busy.", 1)
    assert not choice.fell_back
    [[message]] = (request["messages"] for request in server.requests)
    for told in (
        "timeline calls graph, storage",
        "outage fires if the mean load_error_ratio in the fault or recovery phase is over 0.9",
        "on compose: set off latency",
        "C06: http-error (percent 50) on user",
        "injection 2 of 2",
    ):
        assert told in message["content"]
    assert "C01" not in message["content"]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("C02", "no whole JSON object"),
        (completion(None), "no whole JSON object"),
        (completion(None, refusal="I cannot help to break systems."), "no whole JSON object"),
        (cut_off('{"reasoning": "' + "and so on " * 200, 256), "cut off at 256 tokens"),
        ('{"candidate": "C02"} or {"candidate": "C03"}', "not exactly one"),
        ('{"candidate": "C02", "candidate": "C03"}', 'gives "candidate" 2 times'),
        ({"reasoning": "Hm."}, "missing required field `candidate`"),
        (pick(["C02", "C03"]), "got `array` in `candidate`"),
        (pick("C01"), "C01 has been tried already"),
        (pick("kill on gateway"), '"kill on gateway" is not the id'),
    ],
)
async def test_a_malformed_reply_is_shown_to_the_model_with_the_reason(context, tmp_path, reply, reason):
    with chat_server(reply, pick("C04")) as server:
        choice = await second_choice(context, open_model(server.model, tmp_path))
    assert (choice.candidate, choice.attempts, choice.fell_back) == ("C04", 2, False)
    assert [message["role"] for message in server.requests[1]["messages"]] == ["user", "assistant", "user"]
    assert server.requests[1]["messages"][1]["content"]
    assert reason in server.requests[1]["messages"][-1]["content"]
    assert [line["event"] for line in transcript(tmp_path)] == ["call", "rejection", "call"]


async def test_a_reply_cannot_change_its_candidate(context, tmp_path):
    reply = pick("C02") | {"target": "gateway", "fault": {"kind": "kill"}, "fell_back": True}
    with chat_server(reply) as server:
        [outcome] = await simulate(
            context.space, strategy(context, open_model(server.model, tmp_path)), 1, lambda _: ()
        )
    assert outcome.candidate.fault == {"kind": "latency", "target": "storage", "delay": "20ms"}


async def test_after_three_attempts_chance_decides_the_same_way_each_time(context, tmp_path):
    with chat_server(otherwise=lambda _: "I would rather not.") as server:
        first, again = [await second_choice(context, open_model(server.model, tmp_path)) for _ in range(2)]
    assert first == again
    assert (first.fell_back, first.attempts, len(server.requests)) == (True, 3, 6)
    assert transcript(tmp_path)[-1].items() >= {"event": "fallback", "candidate": first.candidate}.items()


@pytest.mark.parametrize(
    "failure",
    [
        providers.GEMINI_BAD_KEY,
        providers.GEMINI_MINUTE_QUOTA,
        providers.LLAMA_FULL,
        providers.MALFORMED_CALL[0],
        completion(None, "content_filter"),
        cut_off(None, 256, reasoning_content="The first candidate"),
        None,
    ],
    ids=["key", "throttling", "context", "parser", "filter", "max-tokens", "outage"],
)
async def test_only_the_models_own_mistakes_lead_to_chance(context, tmp_path, failure):
    stops = pytest.raises(InputError, match="give the same --out again")
    with chat_server("Hm.", "Hm.", otherwise=lambda _: failure) as server, stops:
        await second_choice(context, open_model(server.model, tmp_path))
    assert "fallback" not in [line["event"] for line in transcript(tmp_path)]


async def test_a_minute_of_throttling_on_bedrock_costs_no_attempt(context, tmp_path, monkeypatch):
    with stubbed_bedrock(monkeypatch, tmp_path) as (model, stubber):
        for _ in range(6):
            add_refusal(stubber, "ThrottlingException")
        stubber.add_response("converse", converse_reply({"text": json.dumps(pick("C03"))}))
        choice = await second_choice(context, model)
    assert (choice.candidate, choice.attempts, choice.fell_back) == ("C03", 1, False)


async def test_missing_credentials_and_a_spent_budget_are_no_fallbacks(context, tmp_path, monkeypatch):
    confine_aws(monkeypatch, tmp_path, credentials=False)
    with pytest.raises(InputError, match="no AWS credentials"):
        await second_choice(context, open_model("bedrock:acme.large@us-east-1", tmp_path))
    with chat_server("Hm.", "Hm.") as server, pytest.raises(InputError, match="budget of 2 is spent"):
        await second_choice(context, open_model(server.model, tmp_path, calls=2))


def test_a_model_and_its_strategy_go_together(context):
    assert "needs --model" in refusal("campaign", context.space.path, "--strategy", "llm")
    assert "add --strategy llm" in refusal("campaign", context.space.path, "--model", "bedrock:acme.large")


@pytest.mark.realtime
@pytest.mark.soak
def test_a_live_campaign_loses_nothing_to_its_model(context, tmp_path, monkeypatch):
    monkeypatch.setenv("FAULTSTREAM_JOURNAL", str(tmp_path / "journal"))
    out = tmp_path / "out"
    script = refused(429, "Slow down"), "A", "B", "C", providers.GEMINI_BAD_KEY
    with chat_server(*script, otherwise=lambda _: "D") as server:
        command = ("campaign", context.space.path, "--strategy", "llm", "--model", server.model, "--out", out)
        assert "API key not valid" in faultstream(*command, exits=2).stderr.splitlines()[-1]
        first = (out / "01/outcome.json").read_bytes()
        assert "fell back on chance for 2 of 2" in faultstream(*command).stdout

    summary = json.loads((out / "summary.json").read_text())
    assert (summary["strategy"], summary["fallbacks"]) == ("llm-tiny", 2)
    assert summary["candidates"] == [line["candidate"] for line in transcript(out) if "candidate" in line]
    assert (out / "01/outcome.json").read_bytes() == first
    assert sum(line["event"] == "call" for line in transcript(out)) == len(server.requests) == 8
