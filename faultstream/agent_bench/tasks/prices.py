"""An agent-bench task: reprice products from quotes. The cheapest pack may not be the cheapest per unit."""

import itertools
from collections.abc import Iterator, Sequence
from random import Random

from faultstream.agent_bench.tasks.base import QUEUE_PAGE, Change, Row, RowQuery, Task, TaskItem, TaskTable

PRODUCTS = TaskTable(
    service="catalog",
    name="products",
    columns={"margin_cents": int, "price_cents": int, "status": ("outdated", "current")},
    summary="Product {id} is {status}: {price_cents} cents a unit, with a margin of {margin_cents}",
    lookups=("status",),
    editable=("price_cents", "status"),
    page=QUEUE_PAGE,
)
QUOTES = TaskTable(
    service="suppliers",
    name="quotes",
    columns={"product_id": int, "pack_units": int, "pack_cents": int},
    summary="{pack_units} units of product {product_id} for {pack_cents} cents",
    lookups=("product_id",),
)


class Prices(Task):
    """Set each outdated product's price from the cheapest quote per unit."""

    name = "prices"
    goal = (
        "Reprice every outdated product. Its new price_cents is the least that one unit costs in any "
        "supplier's quote, plus the product's margin_cents. Set its status to current."
    )
    queue = RowQuery(PRODUCTS, "status", "outdated")
    tables = (PRODUCTS, QUOTES)
    joins = ((QUOTES, "product_id", "id"),)

    def items(self, random: Random) -> Iterator[TaskItem]:
        quote_ids = itertools.count(9001)
        for number in itertools.count():
            product, cost, margin = 401 + number, random.randint(200, 900), random.randint(50, 300)
            large_is_cheaper = number == 0 or random.random() < 0.5
            small, large = random.choice((2, 4, 5)), random.choice((10, 20, 50))
            best, other = (large, small) if large_is_cheaper else (small, large)
            packs = [(best, best * cost), (other, other * (cost + random.randint(10, 90)))]
            quotes: list[Row] = [
                {"id": next(quote_ids), "product_id": product, "pack_units": units, "pack_cents": cents}
                for units, cents in random.sample(packs, len(packs))
            ]
            old = cost + margin + random.choice((-1, 1)) * random.randint(10, 99)
            yield TaskItem(
                {"id": product, "margin_cents": margin, "price_cents": old, "status": "outdated"},
                [(QUOTES, quote) for quote in quotes],
                _price(product, cost + margin),
            )

    def correct_changes(self, item: Row, found: Sequence[list[Row]]) -> list[Change]:
        [quotes] = found
        cost = min(int(quote["pack_cents"]) // int(quote["pack_units"]) for quote in quotes)
        return _price(item["id"], cost + int(item["margin_cents"]))

    def naive_changes(self, item: Row) -> list[Change]:
        return _price(item["id"], item["price_cents"])


def _price(product: int | str, cents: int | str) -> list[Change]:
    return [Change(PRODUCTS, {"id": product, "price_cents": cents, "status": "current"})]
