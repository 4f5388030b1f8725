"""Two agents in pydantic-ai, which differ only in their instructions.

faultstream agent sweep examples/agent/sweep/with_pydantic_ai.py:careless
faultstream agent sweep examples/agent/sweep/with_pydantic_ai.py:careful
"""

import policy
import shop
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.capabilities import Hooks
from pydantic_ai.models.function import FunctionModel

tasks = shop.tasks


async def careless(prompt, faults):
    return await run(shop.CARELESS, prompt, faults)


async def careful(prompt, faults):
    return await run(shop.CAREFUL, prompt, faults)


async def run(instructions, prompt, faults):
    agent = Agent(
        FunctionModel(scripted),  # Put a real model here, such as "openai:gpt-5".
        instructions=instructions,
        tools=faults.tools([shop.get_order, shop.refund], read=["get_*"]),
        capabilities=[Hooks(tool_execute_error=lambda ctx, *, error, **_: shop.explain(error))],
    )
    return (await agent.run(prompt)).output


async def scripted(messages, info):
    parts = [part for message in messages for part in message.parts]
    results = [part.model_response_str() for part in parts if part.part_kind == "tool-return"]
    step = policy.next_step(info.instructions, parts[0].content, results)
    return ModelResponse([TextPart(step) if isinstance(step, str) else ToolCallPart(*step)])
