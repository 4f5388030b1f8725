"""A made-up run, published a piece at a time so that things can be broken in between."""

import asyncio

from faultstream.events import Alert, FaultEvent, Score
from tests.support import runs
from tests.support.runs import START, by_kind, only, outputs_of
from tests.support.services import until
from tests.support.workers import records

STEPS = 400
# The fault does no harm at first, so that there is a time in the fault but not in an alert.
PHASES = {"baseline": range(10, 90), "fault": range(130, 190), "alert": range(210, 290)}


class Feed:
    alerting_step = PHASES["alert"].start

    def __init__(self, runner, run="run", seed=0, live=True, **settings):
        self.started = runs.started(run, baseline_until=START + 99, **settings)
        self.stream = runs.events(run, STEPS, (200, 300), seed)
        self.stream.remove(only(FaultEvent, self.stream)[0])
        self.stream.insert(3 * 120, runs.fault_event("active", 120, run=run))
        self._start(runner, live)

    def _start(self, runner, live):
        self.outputs = []
        self._runner = runner
        self._published = 0
        self.verdict = runner.start(self.started, self.outputs.append, live=live)

    @property
    def scored_step(self):
        return max((score.time - START for score in only(Score, self.outputs)), default=-1)

    def publish(self, count):
        for event in self.stream[self._published : self._published + count]:
            self._runner.publish(event)
        self._published += count

    def publish_to(self, step):
        self.publish(max(0, sum(event.time <= START + step for event in self.stream) - self._published))

    async def score_to(self, step):
        self.publish_to(step)
        await until(lambda: self.scored_step >= step or self._failed(), f"the score of step {step}")

    async def finish(self):
        self.publish(len(self.stream))
        await until(self.verdict.done, "the verdict")
        self.verdict.result()

    async def assert_undisturbed(self, broker):
        """Both in what the command was handed, and in the topics, where a repeat must change nothing."""
        expected = await asyncio.to_thread(outputs_of, self.started, self.stream)  # Others may be connecting.
        assert any(
            alert.closed and alert.opened - START < self.alerting_step < alert.closed - START
            for alert in only(Alert, expected)
        )
        assert by_kind(self.outputs) == by_kind(expected)
        first = {}
        for topic in ("scores", "alerts", "verdicts"):
            for output in await records(broker, topic):
                if output.run == self.started.run:
                    assert first.setdefault(output.id, output) == output
        assert by_kind(first.values()) == by_kind(expected)

    def _failed(self):
        return self.verdict.done() and self.verdict.result()


class ShortFeed(Feed):
    """A fifth as long, for a test that breaks things only once."""

    alerting_step = 60

    def __init__(self, runner, run="run", live=True):
        self.started, self.stream = runs.started(run), runs.events(run)
        self._start(runner, live)
