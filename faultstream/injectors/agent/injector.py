"""The injector for an agent's tools. It adds a rule to the proxy's engine for the length of a fault."""

import asyncio
import itertools
import time
from typing import get_args

import msgspec
import yaml

from faultstream.agent.config import parse_rule
from faultstream.agent.engine import FaultEngine
from faultstream.agent.records import CallRecord
from faultstream.agent.rules import Rule
from faultstream.errors import InputError
from faultstream.injectors.agent.faults import AgentFault, AnyAgentFault
from faultstream.injectors.base import STOPPED_EARLY, Injector, PreparedFault, Report
from faultstream.redaction import without_secrets
from faultstream.tasks import first_of


class AgentInjector(Injector[AgentFault]):
    """Injects faults into tool calls. A fault is active from the first call that it hits."""

    FAULTS = get_args(AnyAgentFault)
    TARGET = "agent"

    def __post_init__(self) -> None:
        self._numbers = itertools.count(1)

    @property
    def lag_s(self) -> float:
        return 0.0

    @property
    def _engine(self) -> FaultEngine:
        assert self.run_context.engine
        return self.run_context.engine

    async def details(self, fault: AgentFault) -> Rule:
        name, upstreams = f"{fault.kind} on {fault.target}", self._engine.config.upstreams
        if fault.target not in upstreams:
            raise InputError(f"{name}: target.agent has no such upstream; it has {', '.join(upstreams)}")
        return parse_rule(fault.as_rule(), self._engine.config, name, "rule")

    @classmethod
    async def remove(cls, injection: PreparedFault) -> None:
        """There is nothing to remove, since a rule ends with the process that holds it."""

    def acts_on_requests(self, injection: PreparedFault) -> bool:
        return True

    def describe(self, injection: PreparedFault) -> str:
        rule = {key: value for key, value in injection.details.items() if value}
        return yaml.safe_dump(
            {"rule": without_secrets(rule), "duration_s": injection.duration_s}, sort_keys=False
        )

    async def inject(self, injection: PreparedFault, stop: asyncio.Event, report: Report) -> None:
        # The id seeds the rule's draws, so it must be the same in every run.
        rule_id = f"{injection.kind}-{next(self._numbers)}"
        hits, miss = 0, "no call was drawn for it; send more calls, or raise `percent`"

        def note_hit(call: CallRecord) -> None:
            nonlocal hits
            if call.fault and call.fault.id == rule_id:
                hits += 1
                if hits == 1:
                    report("active", time.time(), "")

        def note_miss(call: CallRecord) -> None:
            nonlocal miss
            if call.fault and call.fault.id == rule_id and call.fault.reason:
                miss = call.fault.reason

        with self._engine.observed(on_finish=note_miss, on_hit=note_hit):
            self._engine.add(msgspec.convert(injection.details | {"id": rule_id}, Rule))
            try:
                await first_of(stop.wait(), asyncio.sleep(injection.duration_s))
            finally:
                self._engine.remove(rule_id)
        if hits:
            report("cleared", time.time(), f"it hit {hits:,} call{'s' * (hits > 1)}")
        else:
            report("failed", time.time(), STOPPED_EARLY if stop.is_set() else miss)
