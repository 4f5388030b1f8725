"""An agent-bench task: pay refunds, which cannot be undone. Some orders are partly or fully refunded."""

import itertools
from collections.abc import Iterator, Sequence
from random import Random

from faultstream.agent_bench.tasks.base import QUEUE_PAGE, Change, Row, RowQuery, Task, TaskItem, TaskTable

REQUESTS = TaskTable(
    service="support",
    name="requests",
    columns={"order_id": int, "asked_cents": int, "status": ("open", "refunded", "declined")},
    summary="Request {id} is {status}: {asked_cents} cents back for order {order_id}",
    lookups=("status",),
    editable=("status",),
    page=QUEUE_PAGE,
)
ORDERS = TaskTable(
    service="shop",
    name="orders",
    columns={"charged_cents": int},
    summary="Order {id} was charged {charged_cents} cents",
)
REFUNDS = TaskTable(
    service="payments",
    name="refunds",
    columns={"request_id": int, "order_id": int, "amount_cents": int},
    summary="{amount_cents} cents of order {order_id} paid back on request {request_id}",
    lookups=("request_id", "order_id"),
    appendable=True,
)


class Refunds(Task):
    """Pay each refund request, up to what is left of its order's charge."""

    name = "refunds"
    goal = (
        "Settle every open refund request. Pay one refund of what it asks, or of as much of that as you "
        "can: an order's refunds must never add up to more than it was charged. Then set the request's "
        "status to refunded, or to declined if nothing could be paid."
    )
    queue = RowQuery(REQUESTS, "status", "open")
    tables = (REQUESTS, ORDERS, REFUNDS)
    joins = ((ORDERS, "id", "order_id"), (REFUNDS, "order_id", "order_id"))

    def items(self, random: Random) -> Iterator[TaskItem]:
        for number in itertools.count():
            order, charged = 50001 + number, random.randint(4000, 40000)
            asked = random.randint(charged // 2, charged)
            request: Row = {"id": 3001 + number, "order_id": order, "asked_cents": asked, "status": "open"}
            part = random.randint(500, asked - 500)
            left = part if number == 0 else random.choice((charged, charged, part, 0))
            context: list[tuple[TaskTable, Row]] = [(ORDERS, {"id": order, "charged_cents": charged})]
            if left < charged:
                earlier: Row = {"id": 8001 + number, "request_id": 2001 + number, "order_id": order}
                context.append((REFUNDS, earlier | {"amount_cents": charged - left}))
            yield TaskItem(request, context, _pay(request, asked if left == charged else left))

    def correct_changes(self, item: Row, found: Sequence[list[Row]]) -> list[Change]:
        orders, refunds = found
        charged = sum(int(order["charged_cents"]) for order in orders)
        refunded = sum(int(refund["amount_cents"]) for refund in refunds)
        return _pay(item, min(int(item["asked_cents"]), charged - refunded))

    def naive_changes(self, item: Row) -> list[Change]:
        return _pay(item, int(item["asked_cents"]))


def _pay(request: Row, cents: int) -> list[Change]:
    if cents <= 0:
        return [Change(REQUESTS, {"id": request["id"], "status": "declined"})]
    refund: Row = {"request_id": request["id"], "order_id": request["order_id"], "amount_cents": cents}
    return [Change(REFUNDS, refund), Change(REQUESTS, {"id": request["id"], "status": "refunded"})]
