"""An experiment's injector for an agent's tools: a fault is a rule that the engine has for a time."""

import asyncio
import contextlib
import itertools
import time

import msgspec
import yaml

from faultstream.agent.config import parse_rule
from faultstream.agent.engine import FaultEngine
from faultstream.agent.records import CallRecord
from faultstream.agent.rules import Rule
from faultstream.errors import InputError
from faultstream.injectors.agent.faults import AgentFault
from faultstream.injectors.base import PreparedFault, Report
from faultstream.redaction import without_secrets


class AgentInjector:
    """The rules live in this process, so none can outlast it. A fault is active from its first hit."""

    lag_s = 0.0

    def __init__(self, engine: FaultEngine) -> None:
        self._engine = engine
        self._numbers = itertools.count(1)

    async def prepare(self, fault: AgentFault, id: str) -> PreparedFault:
        name, upstreams = f"{fault.kind} on {fault.target}", self._engine.config.upstreams
        if fault.target not in upstreams:
            raise InputError(f"{name}: target.agent has no such upstream; it has {', '.join(upstreams)}")
        rule = parse_rule(fault.as_rule(), self._engine.config, name, "rule")
        return PreparedFault(
            id=id,
            injector="agent",
            kind=fault.kind,
            target=fault.target,
            duration_s=fault.duration_s,
            details=msgspec.json.decode(msgspec.json.encode(rule)),
        )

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
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(injection.duration_s):
                        await stop.wait()
            finally:
                self._engine.remove(rule_id)
        if hits:
            report("cleared", time.time(), f"it hit {hits:,} call{'s' * (hits > 1)}")
        else:
            report("failed", time.time(), "it was stopped before it took effect" if stop.is_set() else miss)
