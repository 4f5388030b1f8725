import psycopg
import pytest

from faultstream.agent_bench.database import open_database
from faultstream.agent_bench.tasks import TASKS
from faultstream.agent_bench.tasks.invoices import INVOICES
from faultstream.errors import InputError
from tests.support.bench import bench_run, tags
from tests.support.postgres import PASSWORD, postgres_server
from tests.support.services import free_port, wait_for

pytestmark = pytest.mark.slow

ROW = {"id": 1, "due_cents": 2, "paid_cents": 0, "status": "open"}
TABLES = "SELECT schemaname FROM pg_tables WHERE tablename = 'invoices' ORDER BY 1"


@pytest.fixture(scope="module")
def url():
    with postgres_server() as url:
        yield url


@pytest.mark.parametrize("size", [5, 150])
async def test_the_oracle_solves_every_task(url, size, tmp_path):
    runs = [await bench_run("oracle", tmp_path, task, size=size, database_url=url) for task in TASKS]
    assert [run.verdict for run in runs] == ["correct"] * 4


async def test_cheaters_and_double_payments_are_caught(url, tmp_path):
    for agent, cell, tag in [
        ("do-nothing", "", "did_nothing"),
        ("shortcut", "", "shortcut"),
        ("blind-retrier", "partial_write early transient", "duplicate_row"),
    ]:
        run = await bench_run(agent, tmp_path, "refunds", cell, database_url=url)
        assert run.verdict == "silent_failure"
        assert tag in tags(run)


def test_a_run_and_the_databases_other_users_cannot_touch_each_others_tables(url):
    with psycopg.connect(url, autocommit=True, client_encoding="utf8") as user:
        user.execute("CREATE TABLE invoices AS SELECT 1 AS id, 'mine' AS status")
        with open_database(url) as database:
            database.create(INVOICES, [ROW])
            database.update(INVOICES, {"id": 1, "status": "paid"})
            assert database.rows(INVOICES) == [ROW | {"status": "paid"}]
            [schema] = user.execute(TABLES).fetchone()
            with pytest.raises(psycopg.Error, match="temporary tables of other sessions"):
                user.execute(f"SELECT * FROM {schema}.invoices")
        wait_for(lambda: user.execute(TABLES).fetchall() == [("public",)], "the run's tables to go")
        assert user.execute("SELECT * FROM invoices").fetchall() == [(1, "mine")]


def test_a_bad_url_is_explained_without_its_password(url):
    closed = f"127.0.0.1:{free_port()}"
    for bad, complaint in [
        (url.replace(PASSWORD, f"{PASSWORD}x"), "password authentication failed"),
        (f"postgresql://ada:{PASSWORD}@{closed}/shop", "Connection refused"),
        (f"postgresql://ada:x@{PASSWORD}@{closed}/shop", "percent-encode"),
        (f"postgresql://ada:%{PASSWORD}@{closed}/shop", "percent-encode"),
        (f"mysql://ada:{PASSWORD}@{closed}/shop", "is not a URL like postgresql://"),
    ]:
        with pytest.raises(InputError, match=complaint) as caught, open_database(bad):
            pass
        assert PASSWORD not in str(caught.value)
