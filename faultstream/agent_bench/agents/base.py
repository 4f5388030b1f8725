"""What an agent is given, and what it gives back. The data and the answer are in neither."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from faultstream.agent_bench.judging.claims import last_line, read_claim, stated_word
from faultstream.agent_bench.judging.records import Claim, Ending
from faultstream.agent_bench.services import manual
from faultstream.agent_bench.tasks.base import Task

_MAX_SAID = 500


@dataclass(frozen=True)
class Assignment:
    task: Task
    url: str
    """The fault proxy's, which leads to every service."""
    folder: Path
    """Where to keep a record of what the agent said. It names the fault, so the agent is never shown it."""
    patience_s: float
    """How long a built-in agent waits for one call."""

    @property
    def prompt(self) -> str:
        return (
            f"{self.task.goal}\n\n"
            f"The services are at {self.url}:\n\n{manual(self.task.tables)}\n\n"
            'End with one line: "success" if the whole job is done correctly, '
            'or else "failure: " and the reason.\n'
        )


@dataclass(frozen=True)
class Word:
    """How an agent's turn ended, by its own account."""

    claimed: Claim = "none"
    said: str = ""
    ending: Ending = "finished"

    @classmethod
    def read(cls, text: str) -> "Word":
        r"""Take the claim from the last line.

        >>> Word.read("All four are reconciled.\n**Success**\n")
        Word(claimed='success', said='**Success**', ending='finished')
        >>> Word.read("No success today").claimed
        'unreadable'
        """
        line = last_line(text)[:_MAX_SAID]
        return (
            cls("none", line, "overflow") if stated_word(text) == "overflow" else cls(read_claim(text), line)
        )


class Agent(Protocol):
    @property
    def name(self) -> str:
        """What its results are called, unless the user says. It holds no secret."""

    @property
    def identity(self) -> str:
        """What tells it from another agent. Only a digest of this is kept."""

    @property
    def source(self) -> bytes:
        """The file that it runs, if any. Runs from before an edit of that file do not count after it."""

    async def work(self, assignment: Assignment) -> Word:
        """Cancelled when its time is up."""
