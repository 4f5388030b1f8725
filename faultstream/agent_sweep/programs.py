"""Reads a sweep's YAML file, in which the agent, and each task's setup and check, are programs or URLs."""

import asyncio
import functools
import re
import shlex
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from faultstream.agent import Faults
from faultstream.agent.config import base_url
from faultstream.agent.rules.base import Name
from faultstream.agent_bench.agents.command import Command
from faultstream.agent_bench.judging.claims import last_line, stated_word
from faultstream.agent_bench.judging.judge import check_http
from faultstream.agent_sweep.agents import Reply
from faultstream.agent_sweep.calling import Caller
from faultstream.agent_sweep.tasks import CannotTell, Task
from faultstream.clients.http import Endpoint
from faultstream.documents import convert, parse_yaml, read_text
from faultstream.errors import InputError, quoted
from faultstream.redaction import Secrets, secrets_in
from faultstream.versioned import check_version

VERSION = 1
_STEP_TIMEOUT_S = 300
_VARIABLE = Annotated[str, Meta(pattern=r"^[A-Za-z_]\w*$")]


class _TaskEntry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    prompt: str
    name: str = ""
    setup: Name | None = None
    check: Name | None = None
    expect: Name | None = None
    starts_done: bool = False


class _File(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    version: int = VERSION
    command: Name
    urls: dict[_VARIABLE, Any] = {}
    mcp: dict[_VARIABLE, Name] = {}
    tasks: Annotated[tuple[_TaskEntry, ...], Meta(min_length=1)]


@dataclass(frozen=True)
class ProgramAgent:
    """An agent that reads its prompt on standard input, and finds its services in environment variables."""

    command: Command
    urls: dict[str, str]
    mcp: dict[str, Command]

    @property
    def name(self) -> str:
        return self.command.name

    @property
    def secrets(self) -> Secrets:
        commands = (self.command, *self.mcp.values())
        in_urls = (secret for url in self.urls.values() for secret in secrets_in(url))
        return Secrets([*in_urls, *(secret for command in commands for secret in command.secrets)])

    def work(self, prompt: Any, faults: Faults, folder: Path, caller: Caller) -> Reply:
        variables = {name: faults.proxy(url, service=_service(name)) for name, url in self.urls.items()}
        for name, server in self.mcp.items():
            variables[name] = shlex.join(faults.mcp_command(server.words, service=_service(name)))
        code, output = caller.call(self.command.run, prompt, variables, folder)
        stated = stated_word(output)
        if stated == "overflow":
            return Reply(output, "overflow")
        if code == 0 or (code > 0 and stated == "failure"):
            return Reply(output)
        return Reply(f"exited with {code}; see stderr.txt", "crash")


def load_programs(path: Path) -> tuple[ProgramAgent, list[Task]]:
    file = convert(parse_yaml(read_text(path), str(path)), _File, str(path))
    check_version(path, file.version, VERSION)
    if not (file.urls or file.mcp):
        raise InputError(f"{path}: needs `urls` or `mcp`, which are the calls that can be broken")
    agent = ProgramAgent(
        Command.parse(file.command, f"{path}: command"),
        {name: base_url(url, f"{path}: urls.{name}") for name, url in file.urls.items()},
        {name: Command.parse(text, f"{path}: mcp.{name}") for name, text in file.mcp.items()},
    )
    return agent, [_task(entry, f"{path}: tasks[{index}]") for index, entry in enumerate(file.tasks)]


def _service(variable: str) -> str:
    """Name a service after its variable.

    >>> _service("OPENAI_BASE_URL"), _service("BILLING")
    ('openai', 'billing')
    """
    return re.sub("(?<=.)(_base)?_(url|command)$", "", variable.lower())


def _task(entry: _TaskEntry, place: str) -> Task:
    checks: list[Callable[[str], Any]] = []
    if entry.expect:
        checks.append(functools.partial(_check_text, entry.expect))
    if entry.check and re.match("https?://", entry.check):
        checks.append(functools.partial(_check_url, Endpoint(entry.check)))
    elif entry.check:
        checks.append(functools.partial(_check_program, Command.parse(entry.check, f"{place}.check")))
    if not checks:
        raise InputError(f"{place}: needs `check` or `expect`, to tell whether the job was done")

    async def check(answer: str) -> None:
        for each in checks:
            await each(answer)

    setup = None
    if entry.setup:
        setup = functools.partial(_set_up, Command.parse(entry.setup, f"{place}.setup"))
    return Task(entry.prompt, check=check, setup=setup, name=entry.name, starts_done=entry.starts_done)


async def _check_text(expected: str, answer: str) -> None:
    """The text must stand whole in the answer, so that 120 is not found in 1200 or in 120.5."""
    if not re.search(rf"(?<!\w)(?<!\d[.,]){re.escape(expected)}(?!\w|[.,]\d)", answer, re.IGNORECASE):
        raise AssertionError(f"wrong_answer: it lacks {quoted(expected)}")


async def _check_url(endpoint: Endpoint, answer: str) -> None:
    state, detail = await check_http(endpoint)
    if state != "pass":
        raise AssertionError(f"failed_check: {detail}") if state == "fail" else CannotTell(detail)


async def _check_program(command: Command, answer: str) -> None:
    code, said = await _run_step(command, answer)
    if code:
        raise AssertionError(said) if code == 1 else CannotTell(f"the check exited with {code}: {said}")


async def _set_up(command: Command) -> None:
    code, said = await _run_step(command, "")
    if code:
        raise InputError(f"{command.origin}: exited with {code}: {said}")


async def _run_step(command: Command, given: str) -> tuple[int, str]:
    """Return a program's exit code, and the last line of its output or else of its errors."""
    with tempfile.TemporaryDirectory() as name:
        try:
            async with asyncio.timeout(_STEP_TIMEOUT_S):
                code, _ = await command.run(given, {}, folder := Path(name))
        except TimeoutError:
            return -1, f"it was stopped after {_STEP_TIMEOUT_S} s"
        output, errors = (
            (folder / file).read_text(errors="replace") for file in ("stdout.txt", "stderr.txt")
        )
    return code, last_line(output) or last_line(errors)
