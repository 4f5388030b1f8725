import aiohttp
import pytest
from yarl import URL

from faultstream.agent_bench.database import open_database
from faultstream.agent_bench.job import Job
from faultstream.agent_bench.services import serve
from faultstream.agent_bench.tasks import TASKS
from faultstream.agent_bench.tasks.invoices import INVOICES

JOB = Job.sized(TASKS["invoices"], 9, seed=1)
PAID = {"id": 1001, "status": "paid"}


@pytest.fixture
def database():
    with open_database(None) as database:
        for table, rows in JOB.start.items():
            database.create(table, rows)
        yield database


@pytest.fixture
async def invoices(database):
    async with serve(JOB.task.tables, database) as urls:
        yield f"{urls['billing']}/invoices"


async def ask(method, url, **options):
    async with aiohttp.request(method, url, **options) as reply:
        return reply.status, await reply.json()


async def test_rows_come_by_the_page(invoices):
    pages = [(await ask("GET", f"{invoices}?status=open&after={after}"))[1] for after in (0, 1002)]
    assert [([row["id"] for row in page["items"]], page["more"]) for page in pages] == [
        ([1001, 1002], True),
        ([1003, 1004], False),
    ]


@pytest.mark.parametrize("query", ["", "due_cents=1", "status=all", "id=x", f"id={10**30}", "id=1&after=-1"])
async def test_a_bad_filter_is_explained(invoices, query):
    status, body = await ask("GET", f"{invoices}?{query}")
    assert (status, list(body)) == (400, ["error"])


@pytest.mark.parametrize(
    ("item", "status", "complaint"),
    [
        ({"id": 1002, "due_cents": 1}, 400, "unknown field `due_cents`"),
        ({"id": 1002, "paid_cents": 1.5}, 400, "$.items[1].paid_cents"),
        ({"status": "paid"}, 400, "missing required field `id`"),
        ({"id": 7}, 404, "no row has the id 7"),
    ],
)
async def test_a_batch_with_a_bad_item_changes_nothing(invoices, database, item, status, complaint):
    found, body = await ask("PATCH", invoices, json={"items": [PAID, item]})
    assert found == status
    assert complaint in body["error"]
    assert database.rows(INVOICES) == JOB.start[INVOICES]


async def test_there_is_no_way_around_the_proxy(invoices):
    assert (await ask("PATCH", URL(invoices).with_user(None), json={"items": [PAID]}))[0] == 403
    assert (await ask("PATCH", invoices, json={"items": [PAID]}))[0] == 200
