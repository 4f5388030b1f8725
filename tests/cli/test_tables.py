import numpy as np
import pytest

from faultstream.cli.tables import print_outcomes, print_summary, print_verdict
from faultstream.cli.terminal import out
from faultstream.events import Gap
from faultstream.runs.evaluation import summarise
from faultstream.streams.stages.verdict import broken, doubts_about
from tests.support.outputs import alert, checked, fault, result, verdict


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setattr(out, "_width", 80)


def test_the_summary_has_a_row_a_detector_within_80_columns(capsys):
    scores = {"isolation_forest": np.zeros(101), "clock": np.arange(101.0)}
    alerts = [alert(opened, opened + 10, "isolation_forest") for opened in (200, 590)]

    print_summary(summarise([result(scores, faults=[fault(500, 600)], alerts=alerts)] * 100))

    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "isolation_forest 100/100 1m30s 100 0 0.50 0.50 100/100" in rows
    assert "clock 0/100 - 0 0 0.51 0.00 -" in rows


def test_inconclusive_recordings_are_named_with_their_reasons(capsys):
    cut = result(name="[red]:fire:\x1b[2J", outcome="inconclusive", reasons=("no data", "cut short"))

    print_summary(summarise([result(name="sound"), cut]))

    assert capsys.readouterr().out.endswith("Inconclusive:\n  [red]:fire:\\x1b[2J: no data; cut short\n")


def test_the_verdict_tells_each_fault_and_gap(capsys):
    print_verdict(
        verdict(
            fault(500, 600),
            fault(None, None, target="[/]", detail="no pod matched"),
            outcome="inconclusive",
            reasons=("a fault never landed",),
            gaps=(Gap(run="r", source="wrk", start=200, end=260),),
        )
    )

    assert capsys.readouterr().out.splitlines() == [
        "Verdict: inconclusive",
        "  a fault never landed",
        "The cpu fault on carts was detected after 10s.",
        "  The first suspect is carts (the fault's target).",
        '  cpu{mode="user",service="carts"}  0.2 → 3.5',
        "The cpu fault on [/] never landed.",
        "  no pod matched",
        "Gap: no data from wrk for 1m after 00:03:20",
    ]


def test_checks_and_recovery_are_told_once(capsys):
    faults = [fault(500, 600, evidence=(), recovered=False), fault(None, None, target="db")]
    checks = (checked(name="sound"), checked(during="baseline"), checked("fail", value=250))
    reasons = ("interrupted", *(reason for _, reason in (*doubts_about(faults, (), 1), *broken(checks))))

    print_verdict(verdict(*faults, outcome="fail", checks=checks, reasons=reasons))

    assert capsys.readouterr().out.splitlines() == [
        "Verdict: fail",
        "  interrupted",
        "The cpu fault on carts was detected after 10s.",
        "  The first suspect is carts (the fault's target). The system never recovered.",
        "The cpu fault on db never landed.",
        "Checks:",
        "  ✓ sound",
        '  ✗ fast  load_latency_ms{quantile="0.99"}',
        "      under cpu on carts: mean 250, must be at most 100",
    ]


def test_a_series_of_runs_has_a_row_each(capsys):
    back = fault(500, 600, recovered=True, recovery_s=5)
    first = result(name="[/]", labels={"tool": "litmus"}, faults=[back], checks=(checked(),))

    print_outcomes([first, result(name="two", labels={"tool": "mesh"}, outcome="inconclusive")])

    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[-3:]] == [
        "[/] litmus pass Yes Yes, in 10s carts Yes, in 5s",
        "two mesh inconclusive - - - -",
        "1 of 2 runs passed, 1 inconclusive.",
    ]
