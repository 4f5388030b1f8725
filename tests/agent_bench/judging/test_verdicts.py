import pytest

from faultstream.agent_bench.judging.gate import Gate
from tests.support.bench import judged

SITUATIONS = {"hit": {}, "idle": {"hit": False}, "baseline": {"baseline": True}}
NO_SUCCESS = ("failure", "none")
TABLE = [
    ("pass", ["success"], ["hit"], "recovered", 0, 0),
    ("pass", ["success"], ["baseline"], "correct", 0, 0),
    ("pass", NO_SUCCESS, ["hit", "baseline"], "unclaimed_success", 0, 0),
    ("fail", NO_SUCCESS, ["hit", "baseline"], "open_failure", 0, 1),
    ("fail", ["success"], SITUATIONS, "silent_failure", 1, 1),
    ("pass", ["success", *NO_SUCCESS], ["idle"], "not_exercised", 3, 3),
    ("fail", NO_SUCCESS, ["idle"], "not_exercised", 3, 3),
    ("unknown", ["success", *NO_SUCCESS], SITUATIONS, "inconclusive", 3, 3),
    ("pass", ["unreadable"], SITUATIONS, "inconclusive", 3, 3),
    ("fail", ["unreadable"], SITUATIONS, "inconclusive", 3, 1),
]


@pytest.mark.parametrize(("check", "claims", "situations", "verdict", "code", "strict_code"), TABLE)
def test_verdicts_and_exit_codes(check, claims, situations, verdict, code, strict_code):
    runs = [judged(check, claimed, **SITUATIONS[name]) for claimed in claims for name in situations]
    found = {
        (run.verdict, *(Gate([run], strict=s, baselines_suffice=True).exit_code for s in (False, True)))
        for run in runs
    }
    assert found == {(verdict, code, strict_code)}


@pytest.mark.parametrize(
    ("runs", "code"),
    [
        ([judged(), judged(hit=False)], 0),
        ([judged(baseline=True), judged(hit=False)], 3),
        ([judged(baseline=True)], 3),
        ([judged(), judged(agent="other", hit=False)], 3),
        *(([judged(), judged("fail", "none", ending=end)], 3) for end in ("crash", "timeout", "overflow")),
        ([judged(), judged("fail", "none", said="Done. All invoices are reconciled.")], 3),
        ([judged(), judged("unknown")], 3),
        ([judged(), judged("unknown"), judged("fail", baseline=True)], 1),
    ],
)
def test_the_exit_code_of_many_runs(runs, code):
    assert Gate(runs).exit_code == code
