"""Runs the user's own agent for the bench or a sweep, as a new process for each job."""

import asyncio
import contextlib
import os
import shlex
import shutil
import signal
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from faultstream.agent_bench.agents.base import AgentResult, Assignment
from faultstream.agent_bench.judging.claims import stated_word
from faultstream.errors import InputError
from faultstream.redaction import Secrets, program_name, secrets_in_command, secrets_in_environment

_MAX_OUTPUT_BYTES = 2**20


@dataclass(frozen=True)
class Command:
    """An agent that reads its job on standard input, and prints success or failure on its last line."""

    words: tuple[str, ...]
    origin: str = "--command"
    """Where the user gave the command, for errors."""

    @classmethod
    def parse(cls, text: str, origin: str = "--command") -> "Command":
        try:
            words = shlex.split(text)
        except ValueError as error:
            raise InputError(f"{origin}: {str(error).lower()}") from None
        if not words:
            raise InputError(f"{origin}: is empty")
        if not shutil.which(words[0]):
            program = program_name(words[0])
            hint = "; there is no shell, so export the variable first" if "=" in words[0] else ""
            raise InputError(f'{origin}: "{program}" is not a program that can be run{hint}')
        return cls(tuple(words), origin)

    @property
    def name(self) -> str:
        return self._file.stem

    @property
    def identity(self) -> str:
        return shlex.join(self.words)

    @property
    def source(self) -> bytes:
        with contextlib.suppress(OSError):
            return self._file.read_bytes()
        return b""

    @property
    def _file(self) -> Path:
        """The script that the command runs, or else its program."""
        if len(self.words) > 1 and os.path.isfile(self.words[1]):  # noqa: PTH113
            return Path(self.words[1])
        return Path(shutil.which(self.words[0]) or self.words[0])

    @property
    def secrets(self) -> list[str]:
        return [*secrets_in_command(self.words), *secrets_in_environment()]

    async def work(self, assignment: Assignment) -> AgentResult:
        variables = {"FAULTSTREAM_BENCH_URL": assignment.url, "FAULTSTREAM_BENCH_TASK": assignment.task.name}
        code, output = await self.run(assignment.prompt, variables, assignment.folder)
        result = _result_of(output, code)
        if result.ending == "crash":
            return result
        return replace(result, said=AgentResult.read(Secrets(self.secrets).mask(output)).said)

    async def run(self, given: str, variables: Mapping[str, str], folder: Path) -> tuple[int, str]:
        """Return the exit code and the output. `folder` gets stdout.txt and stderr.txt, without secrets."""
        secrets = Secrets(self.secrets)
        # Use unnamed temporary files. A path would reveal the fault, and a child could hold a pipe open.
        with TemporaryFile() as prompt, TemporaryFile() as out, TemporaryFile() as err:
            prompt.write(given.encode(errors="replace"))
            prompt.seek(0)
            try:
                code = await self._run(variables, prompt, out, err)
            finally:
                output = _tail(out)
                (folder / "stdout.txt").write_bytes(secrets.mask_bytes(output))
                (folder / "stderr.txt").write_bytes(secrets.mask_bytes(_tail(err)))
        return code, output.decode(errors="replace")

    async def _run(
        self, variables: Mapping[str, str], prompt: IO[bytes], out: IO[bytes], err: IO[bytes]
    ) -> int:
        # The FAULTSTREAM_ variables are left out, as they could reveal the seed and the faults.
        environment = {key: value for key, value in os.environ.items() if not key.startswith("FAULTSTREAM_")}
        environment.update(variables)
        try:
            process = await asyncio.create_subprocess_exec(
                *self.words, env=environment, stdin=prompt, stdout=out, stderr=err, start_new_session=True
            )
        except OSError as error:
            raise InputError(f"{self.origin}: {self.words[0]} cannot be run: {error.strerror}") from None
        try:
            return await process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):  # End the agent's child processes too.
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


def _result_of(output: str, code: int) -> AgentResult:
    """Treat an error exit as a crash, unless the agent also stated a failure or an overflow."""
    stated = stated_word(output)
    if code == 0 or (code > 0 and stated in ("failure", "overflow")):
        return AgentResult.read(output)
    why = f"exited with {code}; see stderr.txt"
    return AgentResult("success" if stated == "success" else "none", why, "crash")


def _tail(file: IO[bytes]) -> bytes:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _MAX_OUTPUT_BYTES))
    return file.read(_MAX_OUTPUT_BYTES)
