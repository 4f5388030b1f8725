"""The files in recorded/ were written by k6 1.2.3, JMeter 5.6.3, and Locust 2.49.0 and 1.4.4.

In those named for a fault, a loopback server had it from 40 to 50 s after the first request.
"""

import asyncio
import json
from pathlib import Path

import pytest

from faultstream.offline.readers.files import read_whole
from faultstream.offline.readers.search import find_recordings, registered_readers
from faultstream.offline.replay import replay
from faultstream.runs.playback import Overrides


@pytest.fixture(scope="session")
def recorded():
    """Return the text of a recorded file, whether or not it is stored gzipped."""
    return lambda name: read_whole(next((Path(__file__).parent / "recorded").glob(f"{name}*")))


@pytest.fixture
def alerts(tmp_path):
    """Replay some text with the default settings, and return when each alert opened, from the log's start."""

    def alerts(text):
        (log := tmp_path / "log").write_text(text)
        asyncio.run(replay([log], tmp_path / "out", readers=registered_readers(), overrides=Overrides()))
        start = find_recordings([log])[0].read().written.start
        found = map(json.loads, (tmp_path / "out/log/alerts.jsonl").read_text().splitlines())
        return [alert["opened"] - start for alert in found if alert["detector"] == "default"]

    return alerts
