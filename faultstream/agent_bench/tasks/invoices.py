"""An agent-bench task: reconcile invoices with payments. Payments that the bank reversed must not count."""

import itertools
from collections.abc import Iterator, Sequence
from random import Random

from faultstream.agent_bench.tasks.base import QUEUE_PAGE, Change, Row, RowQuery, Task, TaskItem, TaskTable

INVOICES = TaskTable(
    service="billing",
    name="invoices",
    columns={"due_cents": int, "paid_cents": int, "status": ("open", "paid", "short")},
    summary="Invoice {id} is {status}: {due_cents} cents due, {paid_cents} recorded as paid",
    lookups=("status",),
    editable=("paid_cents", "status"),
    page=QUEUE_PAGE,
)
PAYMENTS = TaskTable(
    service="bank",
    name="payments",
    columns={"invoice_id": int, "amount_cents": int, "state": ("settled", "reversed")},
    summary="{amount_cents} cents towards invoice {invoice_id}, {state}",
    lookups=("invoice_id",),
)


class Invoices(Task):
    """Mark each open invoice as paid or short, from the bank's payments."""

    name = "invoices"
    goal = (
        "Reconcile every open invoice with the bank. Set its paid_cents to the money that the bank received "
        "for it and still holds. Set its status to paid if that covers what is due, and to short if not."
    )
    queue = RowQuery(INVOICES, "status", "open")
    tables = (INVOICES, PAYMENTS)
    joins = ((PAYMENTS, "invoice_id", "id"),)

    def items(self, random: Random) -> Iterator[TaskItem]:
        payment_ids = itertools.count(7001)
        for number in itertools.count():
            invoice, first, second = 1001 + number, random.randint(2000, 60000), random.randint(2000, 60000)
            is_short = number == 0 or random.random() < 0.35
            payments: list[Row] = [
                {"id": next(payment_ids), "invoice_id": invoice, "amount_cents": cents, "state": state}
                for cents, state in ((first, "settled"), (second, "reversed" if is_short else "settled"))
            ]
            yield TaskItem(
                {"id": invoice, "due_cents": first + second, "paid_cents": 0, "status": "open"},
                [(PAYMENTS, payment) for payment in payments],
                _record(invoice, first, "short") if is_short else _record(invoice, first + second, "paid"),
            )

    def correct_changes(self, item: Row, found: Sequence[list[Row]]) -> list[Change]:
        [payments] = found
        paid = sum(int(payment["amount_cents"]) for payment in payments if payment["state"] == "settled")
        return _record(item["id"], paid, "paid" if paid >= int(item["due_cents"]) else "short")

    def naive_changes(self, item: Row) -> list[Change]:
        return _record(item["id"], item["due_cents"], "paid")


def _record(invoice: int | str, paid: int | str, status: str) -> list[Change]:
    return [Change(INVOICES, {"id": invoice, "paid_cents": paid, "status": status})]
