"""The pytest fixtures `sweep_agent` and `sweep_agent_async`. Every pytest loads this, so it is light."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from faultstream.agent_sweep import SweepResult

_PROPERTY = "faultstream report"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("faultstream").addoption(
        "--faultstream-out",
        metavar="DIR",
        type=Path,
        help="Keep the runs and reports of agents' sweeps here.",
    )


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = (*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed"))
    for report in reports:
        for name, page in getattr(report, "user_properties", ()):
            if name == _PROPERTY:
                terminalreporter.write_line(f"{report.nodeid}: {page}")


@pytest.fixture
def sweep_agent(request: pytest.FixtureRequest) -> Callable[..., SweepResult]:
    """`sweep_agent(agent, tasks, **options)` sweeps an agent, and fails the test unless it passes.

    With `gate=False` it only returns the result.
    """

    def run(agent: Any, tasks: Any, *, gate: bool = True, **options: Any) -> SweepResult:
        from faultstream.agent_sweep import sweep

        return _concluded(request, sweep(agent, tasks, **{"out": _folder(request)} | options), gate)

    return run


@pytest.fixture
def sweep_agent_async(request: pytest.FixtureRequest) -> Callable[..., Awaitable[SweepResult]]:
    """As `sweep_agent`, to be awaited in an async test."""

    async def run(agent: Any, tasks: Any, *, gate: bool = True, **options: Any) -> SweepResult:
        from faultstream.agent_sweep import sweep_async

        return _concluded(
            request, await sweep_async(agent, tasks, **{"out": _folder(request)} | options), gate
        )

    return run


def _folder(request: pytest.FixtureRequest) -> Path:
    kept: Path | None = request.config.getoption("--faultstream-out")
    if kept is None:
        return Path(request.getfixturevalue("tmp_path"), "sweep")
    digest = hashlib.sha256(request.node.nodeid.encode()).hexdigest()[:6]
    name = re.sub(r"\W+", "-", request.node.name)[:80].strip("-")
    return request.config.invocation_params.dir / kept / f"{name}-{digest}"


def _concluded(request: pytest.FixtureRequest, result: SweepResult, gate: bool) -> SweepResult:
    request.node.user_properties.append((_PROPERTY, str(result.report)))
    if gate and not result:
        pytest.fail(repr(result), pytrace=False)
    return result
