import pytest

from tests.support.models import skip_waits


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    monkeypatch.delenv("FAULTSTREAM_MODEL_KEY", raising=False)
    return skip_waits(monkeypatch)
