import subprocess
import sys

import psutil
import pytest

from faultstream.injectors.base import Process
from tests.injectors.local.trials import open_local_injector
from tests.support.services import running

IDLER = """
import sys, threading, time
for _ in sys.stdin:
    threading.Thread(target=time.sleep, args=[300], daemon=True).start()
"""


@pytest.fixture
def idler(tmp_path):
    """A process that leads its group, and starts a thread for each line that it is sent."""
    command = [sys.executable, "-S", "-c", IDLER]
    with running(command, tmp_path / "log", stdin=subprocess.PIPE, process_group=0) as child, child.stdin:
        yield child


@pytest.fixture
def target(idler):
    return psutil.Process(idler.pid)


@pytest.fixture
async def injector(idler):
    async with open_local_injector({"idler": Process(pid=idler.pid)}) as injector:
        yield injector
