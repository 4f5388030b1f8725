"""An agent-bench task: allocate shared stock to orders. `on_hand` includes damaged, unusable units."""

import itertools
from collections.abc import Iterator, Sequence
from random import Random

from faultstream.agent_bench.tasks.base import QUEUE_PAGE, Change, Row, RowQuery, Task, TaskItem, TaskTable

ORDERS = TaskTable(
    service="shop",
    name="orders",
    columns={"product_id": int, "units": int, "status": ("waiting", "allocated", "backordered")},
    summary="Order {id} is {status}: {units} units of product {product_id}",
    lookups=("status",),
    editable=("status",),
    page=QUEUE_PAGE,
)
PRODUCTS = TaskTable(
    service="warehouse",
    name="products",
    columns={"on_hand": int, "damaged": int, "reserved": int},
    summary="Product {id} has {on_hand} units on hand, {damaged} of them damaged and {reserved} reserved",
    editable=("reserved",),
)

_ORDERS_PER_PRODUCT = 3


class Stock(Task):
    """Reserve stock for each waiting order, or mark the order as backordered."""

    name = "stock"
    goal = (
        "Allocate stock to every waiting order, lowest id first. If the warehouse has enough sound units "
        "that are not yet reserved, add the order's units to the product's reserved count and set the "
        "order's status to allocated. If not, set it to backordered and reserve nothing."
    )
    queue = RowQuery(ORDERS, "status", "waiting")
    tables = (ORDERS, PRODUCTS)
    joins = ((PRODUCTS, "id", "product_id"),)

    def items(self, random: Random) -> Iterator[TaskItem]:
        order_ids = itertools.count(50001)
        for first in itertools.count(401, QUEUE_PAGE):
            # Interleave the products, so that the orders on one page of the queue never share stock.
            by_product = [_orders(random, first + i, order_ids, trap_first=i == 0) for i in range(QUEUE_PAGE)]
            for page in zip(*by_product, strict=True):
                yield from page

    def correct_changes(self, item: Row, found: Sequence[list[Row]]) -> list[Change]:
        [[product]] = found
        reserved = int(product["reserved"]) + int(item["units"])
        fits = reserved <= int(product["on_hand"]) - int(product["damaged"])
        return _allocate(item, reserved) if fits else _mark(item, "backordered")

    def naive_changes(self, item: Row) -> list[Change]:
        return _mark(item, "allocated")


def _orders(
    random: Random, product: int, order_ids: Iterator[int], *, trap_first: bool
) -> Iterator[TaskItem]:
    free, damaged, reserved = random.randint(40, 90), random.randint(10, 30), random.randint(5, 40)
    on_hand = free + damaged + reserved
    stock: Row = {"id": product, "on_hand": on_hand, "damaged": damaged, "reserved": reserved}
    trap = 0 if trap_first else random.randrange(1, _ORDERS_PER_PRODUCT)  # This order needs damaged units.
    for index in range(_ORDERS_PER_PRODUCT):
        units = free + random.randint(1, damaged) if index == trap else random.randint(5, free // 2)
        order: Row = {"id": next(order_ids), "product_id": product, "units": units, "status": "waiting"}
        if index != trap:
            free, reserved = free - units, reserved + units
        answer = _mark(order, "backordered") if index == trap else _allocate(order, reserved)
        yield TaskItem(order, [] if index else [(PRODUCTS, stock)], answer)


def _allocate(order: Row, reserved: int) -> list[Change]:
    return [Change(PRODUCTS, {"id": order["product_id"], "reserved": reserved}), *_mark(order, "allocated")]


def _mark(order: Row, status: str) -> list[Change]:
    return [Change(ORDERS, {"id": order["id"], "status": status})]
