"""Runs an experiment's `phases.reset` command, which restores the system to a known state before a run."""

import asyncio
import contextlib
import os
import shlex
import signal
import sys
import tempfile
from collections.abc import AsyncIterator
from typing import IO

from faultstream.durations import format_duration
from faultstream.errors import InputError
from faultstream.experiments.plan import Plan
from faultstream.redaction import Secrets, program_name, secrets_in_command, secrets_in_environment

_RELAY_EVERY_S = 0.2


async def reset(plan: Plan, namespace: str | None) -> None:
    """Run the command without a shell, in the experiment's folder. Raise `InputError` if it fails."""
    hook, where = plan.experiment.phases.reset, f"{plan.path}: phases.reset"
    try:
        words = shlex.split(hook) if isinstance(hook, str) else hook
    except ValueError as error:
        raise InputError(f"{where}: cannot be run: {error}") from error
    if not words:
        return
    program, timeout_s = program_name(words[0]), plan.experiment.phases.reset_timeout
    async with _output_to_stderr(Secrets([*secrets_in_command(words), *secrets_in_environment()])) as output:
        try:
            process = await asyncio.create_subprocess_exec(
                *words,
                cwd=plan.locate("."),
                env=os.environ | _target_variables(plan, namespace),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise InputError(f"{where}: {program} cannot be run: {cause}") from None
        try:
            async with asyncio.timeout(timeout_s):
                await process.wait()
        except TimeoutError as error:
            limit = format_duration(timeout_s)
            raise InputError(f"{where}: took longer than its reset_timeout of {limit}") from error
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
    if process.returncode:
        raise InputError(f"{where}: {program} exited with {process.returncode}, so the run did not start")


@contextlib.asynccontextmanager
async def _output_to_stderr(secrets: Secrets) -> AsyncIterator[IO[bytes]]:
    """Yield a file whose lines are copied to standard error, with their secrets hidden.

    It is not a pipe, because a server that the command leaves running would die when we closed the pipe.
    """
    shown_bytes = 0

    def show(*, to_the_end: bool) -> None:
        nonlocal shown_bytes
        data = os.pread(file.fileno(), max(0, os.fstat(file.fileno()).st_size - shown_bytes), shown_bytes)
        data = data if to_the_end else data[: data.rfind(b"\n") + 1]  # Half a line may hold half a secret.
        shown_bytes += len(data)
        print(secrets.hide(data.decode(errors="replace")), end="", file=sys.__stderr__, flush=True)

    async def follow() -> None:
        while True:
            await asyncio.sleep(_RELAY_EVERY_S)
            show(to_the_end=False)

    with tempfile.TemporaryFile("a+b") as file:
        following = asyncio.create_task(follow())
        try:
            yield file
        finally:
            following.cancel()
            show(to_the_end=True)


def _target_variables(plan: Plan, namespace: str | None) -> dict[str, str]:
    """Tell the hook where the faults will go, so that it does not reset some other cluster."""
    target = plan.target
    if not namespace:
        return {}
    variables = {"FAULTSTREAM_NAMESPACE": namespace, "FAULTSTREAM_CONTEXT": target.context or ""}
    return variables | ({"KUBECONFIG": str(plan.locate(target.kubeconfig))} if target.kubeconfig else {})
