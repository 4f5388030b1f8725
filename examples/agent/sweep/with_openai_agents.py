"""Two agents in the OpenAI Agents SDK, which differ only in their instructions.

faultstream agent sweep examples/agent/sweep/with_openai_agents.py:careless
faultstream agent sweep examples/agent/sweep/with_openai_agents.py:careful
"""

import policy
import shop
from agents import Agent, RunConfig, Runner, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

MAX_TURNS = 30

tasks = shop.tasks
tools = [
    function_tool(function, failure_error_function=lambda context, error: shop.explain(error))
    for function in (shop.get_order, shop.refund)
]


async def careless(prompt, faults):
    return await run(shop.CARELESS, prompt, faults)


async def careful(prompt, faults):
    return await run(shop.CAREFUL, prompt, faults)


async def run(instructions, prompt, faults):
    agent = Agent(
        name="refunds",
        # Put a real model here, such as "gpt-5".
        model=ScriptedModel([ModelStep.respond(scripted)] * MAX_TURNS),
        instructions=instructions,
        tools=faults.tools(tools, read=["get_*"]),
    )
    result = await Runner.run(agent, prompt, max_turns=MAX_TURNS, run_config=RunConfig(tracing_disabled=True))
    return result.final_output


def scripted(request):
    results = [item["output"] for item in request.input if item.get("type") == "function_call_output"]
    step = policy.next_step(request.system_instructions, request.input[0]["content"], results)
    if isinstance(step, str):
        return [assistant_message(step)]
    return [function_call(*step, call_id=f"call_{len(results)}")]
