"""One kind of experiment fault for each type of rule in faults.json. These last a time, not a call count."""

from typing import TYPE_CHECKING, Annotated, Any, Union

from msgspec import Meta, defstruct, structs

from faultstream.agent.rules import RULE_TYPES, Name, Params, Rule
from faultstream.injectors.faults import BaseFault, Percent


class AgentFault(BaseFault, frozen=True, kw_only=True):
    """A fault in an agent's tool calls. Each kind adds its rule's `params` as keys, so they can be ramped."""

    percent: Percent = 100
    path: Name = "*"
    methods: Annotated[tuple[Name, ...], Meta(min_length=1)] | None = None

    def as_rule(self) -> dict[str, Any]:
        """Return the fault as an entry of faults.json."""
        own = set(AgentFault.__struct_fields__)
        return {
            "type": self.kind,
            "service": self.target,
            "rate": self.percent / 100,
            "path": self.path,
            "methods": self.methods,
            "params": {key: value for key, value in structs.asdict(self).items() if key not in own},
        }


def _kind_of(name: str, rule: type[Rule]) -> type[AgentFault]:
    params: Params = rule().params
    fields = [(each.name, each.type, getattr(params, each.name)) for each in structs.fields(params)]
    options = {"frozen": True, "kw_only": True, "tag": name, "namespace": {"__doc__": rule.__doc__}}
    return defstruct(f"Agent{rule.__name__}", fields, bases=(AgentFault,), module=__name__, **options)  # type: ignore[arg-type,return-value]


if TYPE_CHECKING:
    AnyAgentFault = AgentFault
else:
    AnyAgentFault = Union[*(_kind_of(name, rule) for name, rule in RULE_TYPES.items())]
