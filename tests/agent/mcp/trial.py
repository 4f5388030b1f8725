"""What the official client must get from `mcp_server.shop` under every fault, over any transport."""

import json

import pytest

from tests.agent.cases import CASES

EVERY_FAULT = {
    "read_tools": ["get_*"],
    "faults": [
        {"type": "hang", "path": "count", "at_call": 1},
        {"type": "silently_wrong_values", "path": "get_prices", "at_call": 1},
        *(case.rule(name) for name, case in CASES.items()),
    ],
}
CALLS = 3 + 3 * len(CASES)


async def outcome(client, name, arguments):
    result = await client.call_tool(name, arguments)
    [block] = result.content
    if result.is_error:
        return block.text
    assert result.structured_content is None or result.structured_content == json.loads(block.text)
    return result.structured_content


async def meet_every_fault(client, *, has_progress=True):
    from mcp import MCPError

    steps, results = [], {}

    async def note(step, total, message):
        steps.append(step)

    assert len((await client.list_tools()).tools) == len(CASES) + 2
    with pytest.raises(MCPError, match="timed out"):
        await client.call_tool("count", {"to": 1}, read_timeout_seconds=0.2)
    counted = await client.call_tool("count", {"to": 3}, progress_callback=note)
    prices = await client.call_tool("get_prices")
    for name, case in CASES.items():
        results[name] = [await outcome(client, name, case.arguments) for _ in range(3)][1:]
    assert (counted.content[0].text, steps) == ("done", [1, 2, 3] if has_progress else [])
    assert prices.structured_content["result"] == [float(each.text) for each in prices.content] != [4.5, 200]
    assert results == {name: case.results for name, case in CASES.items()}, results
