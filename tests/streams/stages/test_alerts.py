import numpy as np

from faultstream.detectors import Assessment, Detector, registry
from faultstream.events import Alert, Score
from faultstream.streams.stages.scoring import MIN_BASELINE_WINDOWS
from tests.support import runs
from tests.support.runs import START, only


class Echo(Detector):
    """Scores a window with its one value."""

    def fit(self, baseline):
        pass

    def assess(self, window):
        return Assessment(window.values[0])

    def snapshot(self):
        return {}

    def restore(self, state):
        pass


def outputs_for(monkeypatch, baseline, live):
    monkeypatch.setattr(registry, "create", lambda _: Echo())
    start = runs.started(sources=runs.SOURCES[:1], baseline_until=START + len(baseline) - 1, window_s=1)
    return runs.outputs_of(start, [runs.frame(n, [v], ["x"]) for n, v in enumerate([*baseline, *live])])


def spans(monkeypatch, live):
    """The alerts over these scores, with a typical score of 0, release at 2.25 and the threshold at 3."""
    alerts = only(Alert, outputs_for(monkeypatch, [0] * 9 + [2], live))
    return list(
        {a.opened: (a.opened - START - 10, a.closed and a.closed - START - 10) for a in alerts}.values()
    )


def test_the_threshold_comes_from_windows_that_the_fit_did_not_see(monkeypatch):
    scores = only(Score, outputs_for(monkeypatch, [100] * 7 + [0, 0, 2], [0]))
    assert scores[-1].threshold == 3


def test_a_score_that_hovers_at_the_threshold_is_one_alert(monkeypatch):
    assert spans(monkeypatch, [3, 4, 2.5, 2.5, 4, 1, 4, 1, 1, 2.5]) == [(1, 8)]


def test_silence_does_not_close_an_alert(monkeypatch):
    assert spans(monkeypatch, [4, *[np.nan] * 5]) == [(0, None)]


def test_a_baseline_too_short_to_fit_goes_on(monkeypatch):
    scores = only(Score, outputs_for(monkeypatch, [1] * 3, [1] * 20))
    assert [score.state for score in scores].index("ready") == MIN_BASELINE_WINDOWS
