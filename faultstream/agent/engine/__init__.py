"""Decides which of an agent's calls gets which fault, and keeps the record of what that fault did.

Start with `core.FaultEngine`, which holds the one lock. It asks its `rule_set` for a call's fault, keeps the
call as an `exchange` until it ends, and gives each record to the `observers`. `triggers` and `positions` say
when a rule fires, `late` waits for delayed writes, and `tracing` follows wrong values by their `terms`.
"""

from faultstream.agent.engine.core import FaultEngine, RunOver
from faultstream.agent.engine.exchange import CallFault, Exchange
from faultstream.agent.engine.late import running_loop
from faultstream.agent.engine.tracing import VALUE_RULES
from faultstream.agent.engine.triggers import Episode

__all__ = ["VALUE_RULES", "CallFault", "Episode", "Exchange", "FaultEngine", "RunOver", "running_loop"]
