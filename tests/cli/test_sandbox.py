import contextlib
import re
import shlex
import signal
import socket
import sys

import psutil
import pytest

from faultstream.cli.sandbox import sandbox
from faultstream.cli.watch import watch
from faultstream.errors import InputError
from faultstream.sandbox import SERVICES
from tests.support.services import get, running, wait_for

COMMAND = (sys.executable, "-c", "from faultstream.cli.sandbox import sandbox; sandbox()")


def six_free_ports():
    """Above those of `free_port`, and below those that the kernel hands out by itself."""
    for first in range(32100, 32700, 6):
        with contextlib.suppress(OSError), contextlib.ExitStack() as held:
            for port in range(first, first + 6):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
    pytest.fail("there are no six free ports in a row")


def test_it_runs_under_load_until_ctrl_c_and_says_how_to_watch_it(tmp_path):
    port, log = six_free_ports(), tmp_path / "log"
    with running([*COMMAND, "--port", port], log) as process:
        wait_for(lambda: "Ctrl-C" in log.read_text(), "the sandbox")
        last = f"http://127.0.0.1:{port + 5}/metrics"
        wait_for(lambda: re.search(r"^requests_total [1-9]", get(last), re.MULTILINE), "the load")
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 0

    assert not any(child.is_running() for child in children)
    [arguments] = re.findall(r"faultstream watch (.*)", log.read_text())
    assert watch.make_context("watch", shlex.split(arguments)).params["scrapes"] == tuple(
        f"{name}=http://127.0.0.1:{port + offset}" for offset, name in enumerate(SERVICES)
    )


def test_a_port_in_use_is_the_users_to_fix():
    port = six_free_ports()
    with (
        socket.create_server(("127.0.0.1", port + 2)),
        pytest.raises(InputError, match=f"port {port + 2}: Address already in use; try another"),
    ):
        sandbox.main(["--port", str(port)], standalone_mode=False)
