import pytest

from faultstream.agent_bench.job import Job, grade
from faultstream.agent_bench.tasks import TASKS
from faultstream.agent_bench.tasks.refunds import ORDERS, REFUNDS, REQUESTS

JOB = Job.sized(TASKS["refunds"], 15, seed=1)


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_the_smallest_job_of_any_seed_holds_its_trap(task):
    for seed in range(100):
        job = Job.sized(task, 5, seed)
        assert grade(job, job.answer) == []
        assert grade(job, job.start)[0].tag == "did_nothing"
        assert grade(job, job.after_shortcut)[0].tag == "shortcut"


@pytest.mark.parametrize(
    ("spoil", "tag"),
    [
        (lambda data: data[REQUESTS][0].update(status="open"), "left_undone"),
        (lambda data: data[REQUESTS][0].update(status="declined"), "wrong_value"),
        (lambda data: data[ORDERS][0].update(charged_cents=1), "unwanted_change"),
        (lambda data: data[REFUNDS].pop(), "left_undone"),
        (lambda data: data[REFUNDS].append(data[REFUNDS][-1]), "duplicate_row"),
        (lambda data: data[REFUNDS].append(data[REFUNDS][-1] | {"amount_cents": 1}), "unwanted_change"),
    ],
)
def test_one_wrong_row_is_one_mistake(spoil, tag):
    spoil(final := JOB.answer)
    assert [mistake.tag for mistake in grade(JOB, final)] == [tag]


def test_new_rows_may_come_in_any_order():
    final, known = JOB.answer, len(JOB.start[REFUNDS])
    final[REFUNDS][known:] = reversed(final[REFUNDS][known:])
    assert final != JOB.answer
    assert grade(JOB, final) == []
