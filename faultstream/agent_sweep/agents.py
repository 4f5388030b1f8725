"""Defines what a sweep needs of an agent, and the agent that is a Python function."""

import inspect
import traceback
from collections.abc import AsyncGenerator, Callable, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from faultstream.agent import Faults
from faultstream.agent.tools.messages import copy_of
from faultstream.agent_bench.judging.answers import final_output
from faultstream.agent_bench.judging.records import Ending
from faultstream.agent_sweep.calling import Caller
from faultstream.errors import InputError
from faultstream.redaction import Secrets, secrets_in_environment

AgentFunction = Callable[[Any, Faults], object]


@dataclass(frozen=True)
class Reply:
    """How an agent's run ended, with its answer if it finished, and otherwise what went wrong in words."""

    value: object
    ending: Ending = "finished"


@runtime_checkable
class SweptAgent(Protocol):
    """Something that attempts a task's prompt, with its calls going through `faults`."""

    @property
    def name(self) -> str: ...

    @property
    def secrets(self) -> Secrets:
        """What must not be stored, if the agent says it."""

    def work(self, prompt: Any, faults: Faults, folder: Path, caller: Caller) -> Reply:
        """Attempt the task. `folder` is for the run's files, and its name gives the fault away."""


@dataclass(frozen=True)
class FunctionAgent:
    """An agent that is a sync or async function of the prompt and the run's `Faults`."""

    function: AgentFunction

    def __post_init__(self) -> None:
        try:
            inspect.signature(self.function).bind("prompt", "faults")
        except TypeError:
            raise InputError(
                "agent: needs a function like `def agent(prompt, faults)`, which builds the agent with "
                "`faults.tools([...])`, runs it, and returns its answer"
            ) from None

    @property
    def name(self) -> str:
        name: str = getattr(self.function, "__name__", "")
        return name if name.isidentifier() else "agent"

    @property
    def secrets(self) -> Secrets:
        return Secrets(secrets_in_environment())

    def work(self, prompt: Any, faults: Faults, folder: Path, caller: Caller) -> Reply:
        try:
            # An agent may append to a prompt that is a list of messages, which the next run must not see.
            answer = caller.call(self.function, copy_of(prompt), faults)
            if isinstance(answer, AsyncGenerator):
                answer = _joined(caller.call(_drained, answer))
            return Reply(final_output(_joined([*answer]) if isinstance(answer, Generator) else answer))
        except (Exception, SystemExit) as error:
            trace = self.secrets.hide(traceback.format_exc())
            (folder / "stderr.txt").write_text(trace, errors="replace")
            return Reply(f"{type(error).__name__}: {error}".partition("\n")[0], "crash")


async def _drained(stream: AsyncGenerator[object]) -> list[object]:
    return [chunk async for chunk in stream]


def _joined(chunks: list[Any]) -> object:
    """Return a streamed answer: all of its text, or else its last item."""
    return "".join(chunks) if all(isinstance(chunk, str) for chunk in chunks) else chunks[-1]
