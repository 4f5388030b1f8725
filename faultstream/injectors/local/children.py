"""Starting and ending the processes that hold faults for us."""

import asyncio
import contextlib
import os
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass

PATIENCE_S = 5.0


@dataclass(frozen=True)
class HolderPipes:
    """Lines to and from a holder, which lets go when `orders` closes, as it does when we die."""

    news: asyncio.StreamReader
    orders: asyncio.StreamWriter


@contextlib.asynccontextmanager
async def open_child(module: str, *arguments: str) -> AsyncIterator[HolderPipes]:
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", f"{__package__}.{module}", *arguments),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        # It must import the very code that we run, however that was found.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        # A group of its own is out of reach of the terminal's Ctrl-C and Ctrl-Z. A session of its own
        # would be too, but would keep its workers out of the target's group.
        process_group=0,
    )
    assert child.stdout is not None
    assert child.stdin is not None
    try:
        yield HolderPipes(child.stdout, child.stdin)
    finally:
        child.stdin.close()
        try:
            async with asyncio.timeout(PATIENCE_S):
                await child.wait()
        except TimeoutError:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.wait()
