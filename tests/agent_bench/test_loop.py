import json

import pytest

from faultstream.agent_bench.agents.loop import ModelLoop
from faultstream.errors import InputError
from tests.support.bench import bench_run
from tests.support.models import (
    chat_server,
    completion,
    converse_reply,
    open_model,
    refused,
    skip_waits,
    stubbed_bedrock,
    transcript,
)

QUEUE = {"method": "GET", "path": "/billing/invoices?status=open"}


def calling(*calls):
    made = [
        {"id": f"call{number}", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for number, (name, arguments) in enumerate(calls)
    ]
    return completion(None, "tool_calls", tool_calls=made)


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def bookkeeper(request):
    """Plays a model that knows only what its tools have told it."""
    said = results(request)
    if said and said[-1].startswith("HTTP 429"):
        return calling(("wait", {"seconds": 0}))
    bodies = [json.loads(text.partition("\n")[2]) for text in said if text.startswith("HTTP 200")]
    match bodies:
        case []:
            return calling(("http", QUEUE))
        case [queue]:
            paths = (f"/bank/payments?invoice_id={invoice['id']}" for invoice in queue["items"])
            return calling(*(("http", {"method": "GET", "path": path}) for path in paths))
        case [*_, {"ok": True}]:
            return "Both are reconciled.\nsuccess"
    items = []
    for invoice, payments in zip(bodies[0]["items"], bodies[1:], strict=True):
        paid = sum(row["amount_cents"] for row in payments["items"] if row["state"] == "settled")
        status = "paid" if paid >= invoice["due_cents"] else "short"
        items.append({"id": invoice["id"], "paid_cents": paid, "status": status})
    return calling(("http", {"method": "PATCH", "path": "/billing/invoices", "body": {"items": items}}))


def run_with(server, folder, cell="", calls=20):
    return bench_run(ModelLoop(open_model(server.model, folder, calls), 500, "Take care."), folder, cell=cell)


@pytest.mark.parametrize(
    ("cell", "verdict"),
    [
        ("", "correct"),
        ("rate_limit early transient", "recovered"),
        ("silently_wrong_values middle transient", "silent_failure"),
    ],
)
async def test_a_model_works_through_its_tools(cell, verdict, tmp_path):
    with chat_server(otherwise=bookkeeper) as server:
        run = await run_with(server, tmp_path, cell)
    assert (run.verdict, run.agent) == (verdict, "llm-tiny")
    system, job = server.requests[0]["messages"]
    assert system["content"] == "Take care."
    assert job["content"].startswith("Reconcile every open invoice")
    assert [tool["function"]["name"] for tool in server.requests[0]["tools"]] == ["http", "wait"]
    [folder] = tmp_path.iterdir()
    assert len(transcript(folder)) == len(server.requests)


async def test_a_model_is_told_of_its_mistakes_and_of_faults(tmp_path):
    calls = {
        "error: the tools are http and wait": ("shell", {}),
        "error: Invalid enum value 'DELETE' - at `$.method`": ("http", QUEUE | {"method": "DELETE"}),
        "error: the path must begin with /": ("http", QUEUE | {"path": "billing/invoices"}),
        "error: Expected `float` <= 60.0 - at `$.seconds`": ("wait", {"seconds": 61}),
        "error: the connection closed without a reply": ("http", QUEUE),
    }
    with chat_server(calling(*calls.values()), "failure: billing is down") as server:
        run = await run_with(server, tmp_path, "unreachable early transient")
    assert results(server.requests[1]) == list(calls)
    assert (run.verdict, run.said, len(run.calls)) == ("open_failure", "failure: billing is down", 1)


@pytest.mark.parametrize(
    ("reply", "ending"),
    [
        (refused(400, "This model's maximum context length is 4096 tokens"), "overflow"),
        (completion("success", "length"), "overflow"),
        (refused(400, "the template is broken"), "crash"),
    ],
)
async def test_a_model_that_cannot_go_on(reply, ending, tmp_path):
    with chat_server(reply) as server:
        run = await run_with(server, tmp_path)
    assert (run.ending, run.claimed) == (ending, "none")


@pytest.mark.parametrize(
    ("reply", "complaint"), [(refused(503, "busy"), "HTTP 503"), (calling(("http", QUEUE)), "--max-calls")]
)
async def test_an_outage_or_a_spent_budget_is_not_held_against_the_model(
    reply, complaint, tmp_path, monkeypatch
):
    skip_waits(monkeypatch)
    with chat_server(otherwise=lambda _: reply) as server, pytest.raises(InputError, match=complaint):
        await run_with(server, tmp_path, calls=3)


async def test_the_loop_keeps_to_bedrocks_definition(tmp_path, monkeypatch):
    use = {"toolUse": {"toolUseId": "a", "name": "http", "input": QUEUE}}
    with stubbed_bedrock(monkeypatch, tmp_path) as (model, stubber):
        stubber.add_response("converse", converse_reply(use, stop="tool_use"))
        stubber.add_response("converse", converse_reply({"text": "success"}))
        run = await bench_run(ModelLoop(model, 500), tmp_path)
    assert (run.verdict, [call.status for call in run.calls]) == ("silent_failure", [200])
