import pytest

collect_ignore_glob = ["in_*.py"]
"""These import a framework, which is too slow to do in every worker while tests are collected."""

pytest.register_assert_rewrite("tests.agent.tools.conformance")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "faults.jsonl"


@pytest.fixture(autouse=True)
def _no_tracing(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")
