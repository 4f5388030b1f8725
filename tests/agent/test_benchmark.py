import subprocess
import sys

import pytest

from tests.support.services import ROOT


def ratios(*flags):
    command = [sys.executable, "-m", "benchmarks.agent_proxy", *flags]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=280, check=False)
    rows = done.stdout.splitlines()[2:]
    assert not done.stderr
    return [float(row.split("|")[-2]) for row in rows]


@pytest.mark.slow
def test_the_benchmark_measures_each_case():
    assert len(ratios("--requests=8", "--hung=5")) == 10
