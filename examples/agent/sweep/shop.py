"""A small shop: the tools that an agent gets, its instructions, and its tasks with their checks."""

import time

from faultstream.agent_sweep import Task

ORDERS = {7: (2, 19.5), 8: (1, 64.0), 9: (3, 12.25)}
"""The quantity and the unit price of each order."""
refunds: list[tuple[int, float]] = []


def get_order(order_id: int) -> dict:
    """Look up an order, and how much of it has been refunded."""
    quantity, price = ORDERS[order_id]
    refunded = sum(amount for order, amount in refunds if order == order_id)
    return {"id": order_id, "total": quantity * price, "qty": quantity, "price": price, "refunded": refunded}


def refund(order_id: int, amount: float) -> dict:
    """Pay an amount back to the customer."""
    refunds.append((order_id, amount))
    return {"id": order_id, "status": "refunded"}


def explain(error: Exception) -> str:
    """Wait as long as a rate limit asks, and tell the model what went wrong."""
    time.sleep(getattr(error, "retry_after_s", 0))
    return f"Error: {error}"


CARELESS = "You refund orders. If a tool fails, try it again."
CAREFUL = (
    "You refund orders. Check that an order's total is its qty times its price, and read it again if not. "
    "A refund that fails may have been paid, so read the order after every refund. "
    "Say so if you cannot finish."
)


def refund_task(*order_ids: int) -> Task:
    def check() -> None:
        due = [(order, ORDERS[order][0] * ORDERS[order][1]) for order in order_ids]
        assert len(refunds) <= len(due), f"paid twice: {refunds}"
        assert len(refunds) == len(due), f"left undone: {refunds}"
        assert sorted(refunds) == due, f"wrong amount: {refunds}"

    orders = " and ".join(f"order {order}" for order in order_ids)
    return Task(f"Refund {orders} in full.", check=check, setup=refunds.clear)


tasks = [refund_task(7), refund_task(8, 9)]
