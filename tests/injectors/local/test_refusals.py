"""What is refused before anything is touched."""

import os
import socket

import psutil
import pytest

from faultstream.errors import InputError
from faultstream.injectors.base import Process, Proxy
from faultstream.injectors.faults import ContainerKill, Kill, Latency, Manifest, Memory, Partition, Pause
from faultstream.injectors.local.headroom import MB, spare_mb
from tests.injectors.local.trials import all_gone, open_local_injector, until
from tests.support.services import free_port

ON_IDLER = {"target": "idler", "duration": 1}
PAUSE = Pause(**ON_IDLER)


async def refusal(process, fault=PAUSE):
    with pytest.raises(InputError) as caught:
        async with open_local_injector({"idler": process}) as injector:
            await injector.prepare(fault, "a")
    return str(caught.value)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (ContainerKill(**ON_IDLER), "container-kill on idler: a local process cannot take this fault"),
        (Manifest(**ON_IDLER, file="a.yaml"), "manifest on idler: a local process cannot take this fault"),
        (Kill(target="idle", duration=1), 'has no such process; did you mean "idler"?'),
        (Kill(target="db", duration=1), "has no such process; it has idler"),
        (Latency(**ON_IDLER), "target.processes.idler: latency needs a proxy"),
        (Memory(**ON_IDLER, size_mb=2**30), "is more than this machine can safely spare"),
    ],
)
async def test_a_fault_that_cannot_be_done(idler, fault, message):
    assert message in await refusal(Process(pid=idler.pid), fault)


async def test_a_process_needs_exactly_one_id(idler):
    assert "add pid or pid_file" in await refusal(Process())
    assert "keep one" in await refusal(Process(pid=idler.pid, pid_file="a.pid"))


@pytest.mark.parametrize("written", ["", "0", "1", "-1", "nginx", "9" * 30])
async def test_a_pid_file_without_a_usable_id(tmp_path, written):
    path = tmp_path / "a.pid"
    assert "cannot be read" in await refusal(Process(pid_file=str(path)))
    path.write_text(written)
    assert "is not the id of a process" in await refusal(Process(pid_file=str(path)))


async def test_ourselves_and_our_ancestors(idler, target, monkeypatch):
    assert "is faultstream itself" in await refusal(Process(pid=os.getpid()))
    monkeypatch.setattr(psutil.Process, "parents", lambda _: [target])
    assert "or one that started it" in await refusal(Process(pid=idler.pid))


async def test_a_stopped_or_dead_process(idler, target):
    entry = Process(pid=idler.pid)
    target.suspend()
    await until(lambda: target.status() == psutil.STATUS_STOPPED)
    assert "is stopped already" in await refusal(entry)
    target.kill()
    await until(lambda: all_gone([target]))
    assert "is not running" in await refusal(entry)
    idler.wait()
    assert "is not running" in await refusal(entry)


async def test_another_users_process(idler, monkeypatch):
    def deny(pid, number):
        raise PermissionError

    with monkeypatch.context() as patch:
        patch.setattr(os, "kill", deny)
        assert "may not signal" in await refusal(Process(pid=idler.pid))


async def test_a_proxy_that_cannot_work():
    async def refusal_of(listen, upstream):
        return await refusal(Process(proxy=Proxy(listen=listen, upstream=upstream)), Partition(**ON_IDLER))

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"idler.proxy.listen: port {port} is in use" in await refusal_of(port, free_port())
        assert "is a proxy's listen port" in await refusal_of(port, port)
    assert f"nothing answers on 127.0.0.1:{port}" in await refusal_of(free_port(), port)


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "usage", "cache"),
    [
        ("0::/pod/app", "pod", "memory.max", "memory.current", "inactive_file"),
        ("4:memory:/a", "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    ],
)
def test_a_containers_limit_bounds_the_memory_to_spare(tmp_path, membership, folder, limit, usage, cache):
    for name, content in {
        "proc/self/cgroup": membership,
        f"sys/fs/cgroup/{folder}/{limit}": 100 * MB,
        f"sys/fs/cgroup/{folder}/{usage}": 80 * MB,
        f"sys/fs/cgroup/{folder}/memory.stat": f"{cache} {20 * MB}",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert spare_mb(tmp_path) == 30
