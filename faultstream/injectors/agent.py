"""Faults in an agent's tool calls: one kind for each type of rule in faults.json, and their injector.

These faults last for a duration. The injector adds a rule to the tool proxy's engine for that long.
"""

import asyncio
import itertools
import time
from typing import TYPE_CHECKING, Annotated, Any, Union, get_args

import msgspec
import yaml
from msgspec import Meta, defstruct, structs

from faultstream.agent.config import parse_rule
from faultstream.agent.engine import FaultEngine
from faultstream.agent.records import CallRecord
from faultstream.agent.rules import RULE_TYPES, Rule
from faultstream.agent.rules.base import Name, Params
from faultstream.errors import InputError, counted
from faultstream.injectors.base import STOPPED_EARLY, Injector, PreparedFault, Report
from faultstream.injectors.faults import BaseFault, Percent
from faultstream.redaction import without_secrets
from faultstream.tasks import first_of


class AgentFault(BaseFault, frozen=True, kw_only=True):
    """A fault in an agent's tool calls. Each kind adds its rule's `params` as keys, so they can be ramped."""

    percent: Percent = 100
    sender: Name | None = None
    tool: Name | None = None
    path: Name = "*"
    methods: Annotated[tuple[Name, ...], Meta(min_length=1)] | None = None

    def as_rule(self) -> dict[str, Any]:
        """Return the fault as an entry of faults.json."""
        own = set(AgentFault.__struct_fields__)
        return {
            "type": self.kind,
            "service": self.target,
            "sender": self.sender,
            "tool": self.tool,
            "rate": self.percent / 100,
            "path": self.path,
            "methods": self.methods,
            "params": {key: value for key, value in structs.asdict(self).items() if key not in own},
        }


def _fault_class_for(name: str, rule: type[Rule]) -> type[AgentFault]:
    params: Params = rule().params
    fields = [(each.name, each.type, getattr(params, each.name)) for each in structs.fields(params)]
    options = {"frozen": True, "kw_only": True, "tag": name, "namespace": {"__doc__": rule.__doc__}}
    return defstruct(f"Agent{rule.__name__}", fields, bases=(AgentFault,), module=__name__, **options)  # type: ignore[arg-type,return-value]


if TYPE_CHECKING:
    AnyAgentFault = AgentFault
else:
    AnyAgentFault = Union[*(_fault_class_for(name, rule) for name, rule in RULE_TYPES.items())]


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
        description = {"rule": without_secrets(rule), "duration_s": injection.duration_s}
        return yaml.safe_dump(description, sort_keys=False)

    async def inject(self, injection: PreparedFault, stop: asyncio.Event, report: Report) -> None:
        # The id seeds the rule's random choices, so it must be the same in every run.
        rule_id = f"{injection.kind}-{next(self._numbers)}"
        hits, miss_reason = 0, "no call was drawn for it; send more calls, or raise `percent`"

        def note_hit(call: CallRecord) -> None:
            nonlocal hits
            if call.fault and call.fault.id == rule_id:
                hits += 1
                if hits == 1:
                    report("active", time.time(), "")

        def note_miss(call: CallRecord) -> None:
            nonlocal miss_reason
            if call.fault and call.fault.id == rule_id and call.fault.reason:
                miss_reason = call.fault.reason

        with self._engine.observed(on_finish=note_miss, on_hit=note_hit):
            self._engine.add(msgspec.convert(injection.details | {"id": rule_id}, Rule))
            try:
                await first_of(stop.wait(), asyncio.sleep(injection.duration_s))
            finally:
                self._engine.remove(rule_id)
            await self._engine.flush(rule_id)
        if hits:
            report("cleared", time.time(), f"it hit {counted(hits, 'call')}")
        else:
            report("failed", time.time(), STOPPED_EARLY if stop.is_set() else miss_reason)
