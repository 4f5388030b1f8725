"""What a run on an agent sets up: the proxy in front of its tools, and the port for its decisions."""

import contextlib
from collections.abc import AsyncIterator

from faultstream.agent.config import parse_config
from faultstream.agent.engine import FaultEngine
from faultstream.agent.proxy import open_decision_server, open_proxy
from faultstream.experiments.plan import Plan
from faultstream.experiments.spec import AgentTarget
from faultstream.producers.agent import confidence, tool_calls
from faultstream.producers.agent.feed import AgentFeed


@contextlib.asynccontextmanager
async def open_agent(plan: Plan, agent: AgentTarget) -> AsyncIterator[tuple[FaultEngine, list[AgentFeed]]]:
    settings = {"upstreams": agent.upstreams, "read_paths": agent.read_paths, "seed": plan.experiment.seed}
    engine = FaultEngine(parse_config(settings, f"{plan.path}: target.agent"))
    feeds = [AgentFeed(engine, tool_calls.SOURCE)]
    async with contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(open_proxy(engine, port=agent.port))
        if agent.decisions_port:
            await stack.enter_async_context(open_decision_server(engine, agent.decisions_port))
            feeds.append(AgentFeed(engine, confidence.SOURCE))
        yield engine, feeds
