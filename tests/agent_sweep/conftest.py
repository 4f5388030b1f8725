import pytest

from faultstream.agent_sweep import sweep
from tests.agent_sweep import shop


@pytest.fixture
def swept(tmp_path):
    def run(agent=shop.careless, tasks=shop.tasks, **options):
        return sweep(agent, tasks, **{"out": tmp_path / "out", "repeats": 1, "delay": 0.001} | options)

    return run
