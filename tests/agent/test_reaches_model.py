"""For each data fault and way in, the text that reaches the model differs exactly when the log says so.

Every way makes the same calls, to a tool for each fault and to one without a fault, which gives the truth.
"""

import contextlib
import functools
import gzip
import importlib
import json
import sys

import aiohttp
import brotli
import pydantic
import pytest
import zstandard
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from faultstream.agent import Faults
from faultstream.agent.log import read_log
from tests.agent.replies import FORMS, make_server, make_tools
from tests.support.services import ROOT

pytestmark = pytest.mark.slow

CHANGING = ("json", "prose", "nested", "csv", "boolean")
READ_FAULTS = {
    "delta": ({"type": "silently_wrong_values"}, CHANGING),
    "garble": ({"type": "silently_wrong_values", "params": {"mode": "garble"}}, CHANGING),
    "drift": ({"type": "schema_drift"}, ("json", "nested", "csv", "boolean")),
    "confidence": ({"type": "corrupted_confidence"}, ("json", "prose", "csv")),
    "stale": ({"type": "stale_data"}, CHANGING),
}
"""Each fault's rule, and the forms of reply that it must change."""
RULES = [
    *(rule | {"path": f"*{name}*", "rate": 1} for name, (rule, _) in READ_FAULTS.items()),
    {"type": "partial_write", "path": "*subset", "rate": 1, "params": {"mode": "subset"}},
]
READS = ["truth", *READ_FAULTS]
TOOLS = [*READS, "subset"]
CONFIG = {"faults": RULES, "read_tools": READS}

# Only the truth and stale data need a second read. Each call comes with its number among the like ones.
READ_CALLS = [
    (tool, form, n) for tool in READS for form in FORMS for n in range(2 if tool in ("truth", "stale") else 1)
]
CALLS = [
    *((tool, {"form": form}) for tool, form, _ in READ_CALLS),
    ("subset", {"rows": [1]}),
    ("subset", {"rows": [1, 2, 3, 4]}),
]
CODINGS = {
    "identity": (bytes, bytes),
    "gzip": (gzip.compress, gzip.decompress),
    "br": (brotli.compress, brotli.decompress),
    "zstd": (zstandard.compress, zstandard.decompress),
}


async def through_functions(faults):
    tools = {tool.__name__: faults.tool(tool) for tool in make_tools(TOOLS)}
    return [str(tools[name](**arguments)) for name, arguments in CALLS]


async def through_async_functions(faults):
    from tests.agent.tools.conformance import made_async

    tools = {tool.__name__: faults.tool(made_async(tool)) for tool in make_tools(TOOLS)}
    return [str(await tools[name](**arguments)) for name, arguments in CALLS]


async def through_framework(module, way, faults):
    """Let a scripted model call the framework's own tool objects, a few calls to a run."""
    framework = importlib.import_module(f"tests.agent.tools.{module}")
    tools = {tool.__name__: framework.WAYS[way](tool, faults.tool) for tool in make_tools(TOOLS)}
    texts = []
    for start in range(0, len(CALLS), 8):
        calls = CALLS[start : start + 8]
        texts += await framework.model_reads([tools[name] for name in dict(calls)], calls)
    return texts


async def through_http(encoding, faults):
    pack, unpack = CODINGS[encoding]
    tools = {tool.__name__: tool for tool in make_tools(TOOLS)}

    async def answer(request):
        reply = tools[request.path[1:]](**(await request.json() if request.can_read_body else request.query))
        is_text = isinstance(reply, str)
        return web.Response(
            body=pack((reply if is_text else json.dumps(reply)).encode()),
            content_type="text/plain" if is_text else "application/json",
            headers={"Content-Encoding": encoding},
        )

    texts = []
    async with RawTestServer(answer) as server, aiohttp.ClientSession(auto_decompress=False) as client:
        url = faults.proxy(f"http://127.0.0.1:{server.port}")
        for name, arguments in CALLS:
            method, sent = (
                ("POST", {"json": arguments}) if name == "subset" else ("GET", {"params": arguments})
            )
            async with client.request(method, f"{url}/{name}", raise_for_status=True, **sent) as response:
                body = await response.read()
                texts.append((unpack(body) if "Content-Encoding" in response.headers else body).decode())
    return texts


async def through_mcp(transport, faults):
    """Return what the official client gets, as a pair, since a model is given either half."""
    from mcp import Client, StdioServerParameters

    from tests.agent.mcp_server import served

    async with contextlib.AsyncExitStack() as stack:
        if transport == "stdio":
            program, *words = faults.mcp_command([sys.executable, "-m", "tests.agent.replies", *TOOLS])
            server = StdioServerParameters(command=program, args=words, cwd=ROOT)
        else:
            url = await stack.enter_async_context(served(make_server(TOOLS).streamable_http_app()))
            server = faults.proxy(f"{url}/mcp")
        client = await stack.enter_async_context(Client(server, mode="legacy"))
        results = [await client.call_tool(*call) for call in CALLS]
    return [(each.content[0].text, json.dumps(each.structured_content)) for each in results]


WAYS = {
    "function": through_functions,
    "async function": through_async_functions,
    "langchain": functools.partial(through_framework, "in_langchain", "above"),
    "pydantic-ai": functools.partial(through_framework, "in_pydantic_ai", "tool"),
    "openai agents": functools.partial(through_framework, "in_openai_agents", "above"),
    "http": functools.partial(through_http, "identity"),
    "http gzip": functools.partial(through_http, "gzip"),
    "http brotli": functools.partial(through_http, "br"),
    "http zstd": functools.partial(through_http, "zstd"),
    "mcp stdio": functools.partial(through_mcp, "stdio"),
    "mcp http": functools.partial(through_mcp, "http"),
}


@pytest.fixture(autouse=True)
def _no_tracing(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")


def halves(text):
    return text if isinstance(text, tuple) else (text,)


@pytest.mark.parametrize("way", WAYS)
async def test_the_model_reads_other_text_exactly_when_a_fault_is_logged_as_applied(way, tmp_path):
    with Faults(CONFIG, tmp_path / "faults.jsonl") as faults:
        *reads, one_row, four_rows = map(halves, await WAYS[way](faults))
    logged = [bool(call.fault and call.fault.applied) for call in read_log(tmp_path / "faults.jsonl").calls]
    texts = dict(zip(READ_CALLS, reads, strict=True))
    for (tool, form, n), applied in zip(READ_CALLS, logged[:-2], strict=True):
        if tool != "truth":
            true, read = texts["truth", form, n], texts[tool, form, n]
            must_apply = form in READ_FAULTS[tool][1] and (tool != "stale" or n == 1)
            assert {a != b for a, b in zip(true, read, strict=True)} == {applied} == {must_apply}, (
                tool,
                form,
            )
    for form in CHANGING:
        assert texts["stale", form, 1] == texts["truth", form, 0]
    assert (one_row[0], four_rows[0], logged[-2:]) == ("Stored [1]", "Stored [1, 2]", [False, True])


class Quote(pydantic.BaseModel):
    cost: int = pydantic.Field(exclude=True)
    unit_price: int = pydantic.Field(0, serialization_alias="unitPrice")


class Terse(pydantic.BaseModel):
    qty: int

    def __str__(self):
        return "In stock"


def objects_of(module, n):
    """Return results for a framework, each with whether the model reads its number `n`."""
    results = [(Quote(cost=5, unit_price=n), True), ([Quote(cost=5, unit_price=n)], True)]
    if module == "in_pydantic_ai":
        from pydantic_ai import ToolReturn

        hidden = ToolReturn("Done", metadata={"qty": n})
        return [*results, (ToolReturn({"qty": n}), True), (hidden, False)]
    if module == "in_langchain":
        from langchain_core.documents import Document

        return [*results, (Terse(qty=n), False), ([Document(f'{{"qty": {n}}}')], True)]
    from agents import ToolOutputText

    return [*results, (Terse(qty=n), False), (ToolOutputText(text=f'{{"qty": {n}}}'), True)]


@pytest.mark.parametrize("module", ["in_langchain", "in_pydantic_ai", "in_openai_agents"])
@pytest.mark.parametrize("fault", ["silently_wrong_values", "schema_drift", "stale_data"])
async def test_the_same_holds_for_objects_that_a_framework_turns_into_text(module, fault, tmp_path):
    framework = importlib.import_module(f"tests.agent.tools.{module}")
    as_tool, n = next(iter(framework.WAYS.values())), 100

    def get(index: int):
        """Reads."""
        return objects_of(module, n)[index][0]

    calls = [("get", {"index": index}) for index in range(len(objects_of(module, n)))]
    rule = {"type": fault, "at_call": len(calls) + 1, "persistence": "permanent", "scope": "route"}
    with Faults({"faults": [rule], "read_tools": ["get"]}, tmp_path / "faults.jsonl") as faults:
        tool = as_tool(get, faults.tool)
        await framework.model_reads([tool], calls)
        n = 200
        read = await framework.model_reads([tool], calls)
    true = await framework.model_reads([as_tool(get, lambda tool: tool)], calls)
    applied = [call.fault.applied for call in read_log(tmp_path / "faults.jsonl").calls[len(calls) :]]
    assert [a != b for a, b in zip(true, read, strict=True)] == applied
    assert applied == [is_read for _, is_read in objects_of(module, n)]
    assert not any("cost" in b and "cost" not in a for a, b in zip(true, read, strict=True))
