import pytest

from faultstream.events import Expectations
from faultstream.streams import pipeline
from faultstream.streams.pipeline import Pipeline
from faultstream.streams.stages import faults
from tests.support import runs

LISTED = 3


def long_run(kinds):
    """A fault every 20 steps: one that shows ("s"), one that does not ("u"), or one that fails ("f")."""
    values = runs.table(steps=60 + 20 * len(kinds), fault=None)
    told = []
    for number, kind in enumerate(kinds):
        start = 50 + 20 * number
        states = [("failed", start)] if kind == "f" else [("active", start), ("cleared", start + 4)]
        told += [runs.fault_event(*state, fault=f"f{number}", kind=f"cpu{number}") for state in states]
        values[start + 1 : start + 5, 2:4] *= 10 if kind == "s" else 1
    stream = [*told, runs.progress("chaos", len(values))]
    stream += [runs.frame(step, row) for step, row in enumerate(values.tolist())]
    return [runs.progress("load", 0, done=True), *stream]


def verdict_and_kept(stream, **settings):
    run = Pipeline.start(runs.started(**settings))
    for event in [*stream, runs.progress("metrics", 0, done=True), runs.progress("chaos", 0, done=True)]:
        run.push(event)
        while job := run.fit_job():
            run.resume(job.run())
    return run.verdict, len(run.faults.verdicts)


@pytest.mark.parametrize(
    ("kinds", "outcome", "kept"),
    [("s" * 12, "pass", 3), ("sf" + "s" * 10, "inconclusive", 4), ("fffffuuuuusss", "fail", 9)],
)
@pytest.mark.slow
def test_old_faults_are_forgotten_without_changing_the_verdict(monkeypatch, kinds, outcome, kept):
    stream = long_run(kinds)
    monkeypatch.setattr(pipeline, "MAX_LISTED", LISTED)
    remembering, every = verdict_and_kept(stream)
    monkeypatch.setattr(faults, "MAX_LISTED", LISTED)

    assert verdict_and_kept(stream) == (remembering, kept)
    assert (remembering.outcome, every) == (outcome, len(kinds))


def test_a_run_with_expectations_judges_every_fault(monkeypatch):
    monkeypatch.setattr(faults, "MAX_LISTED", LISTED)
    verdict, _ = verdict_and_kept(long_run("s" * 8), expect=Expectations(blamed=True))
    assert len(verdict.checks) == 8
