"""Chooses a call's fault from among the rules that are in force."""

from faultstream.agent.calls import Call
from faultstream.agent.config import Config
from faultstream.agent.engine.exchange import CallFault
from faultstream.agent.engine.triggers import Trigger
from faultstream.agent.rules import Rule


class RuleSet:
    """A run's rules in order, each with its trigger. It is not thread-safe."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._triggers: dict[str, Trigger] = {}
        self._history: list[Trigger] = []
        """Every trigger, including those that have been removed."""

    @property
    def rules(self) -> list[Rule]:
        return [trigger.rule for trigger in self._triggers.values()]

    def add(self, rule: Rule) -> None:
        if not rule.id or rule.id in self._triggers:
            raise ValueError(f'a rule needs an id of its own, not "{rule.id}"')
        self._triggers[rule.id] = Trigger(rule, self._config)
        self._history.append(self._triggers[rule.id])

    def remove(self, rule_id: str) -> None:
        del self._triggers[rule_id]

    def choose(self, call: Call, number: int) -> CallFault | None:
        """Have every rule count the call. A death wins, then any open episode, and then the earliest rule."""
        counted = [(trigger, trigger.count(call, number)) for trigger in self._triggers.values()]
        for trigger, selected in sorted(counted, key=lambda pair: not pair[0].kills):
            if episode := trigger.reserve(call, selected):
                return CallFault(trigger, episode)
        for trigger, selected in counted:
            if selected and (episode := trigger.fire(call)):
                return CallFault(trigger, episode)
        return None

    def death_during(self, call: Call) -> CallFault | None:
        """Return the fault for a call whose receiver has died since the call began."""
        for trigger in self._triggers.values():
            if trigger.has_killed(call.service) and (episode := trigger.reserve(call, selected=False)):
                return CallFault(trigger, episode)
        return None

    def is_dead(self, name: str) -> bool:
        return any(trigger.has_killed(name) for trigger in self._triggers.values())

    def why_idle(self) -> dict[str, str]:
        applied = {trigger.rule.id for trigger in self._history if trigger.episodes}
        return {each.rule.id: each.why_idle() for each in self._history if each.rule.id not in applied}
