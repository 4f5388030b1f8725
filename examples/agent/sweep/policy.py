"""Stands in for a model, so that the examples need no key. It sees only the text that a model would see."""

import ast
import re
from collections.abc import Generator

ToolCall = tuple[str, dict]
Plan = Generator[ToolCall, dict | None, bool]
"""Yields each call, is sent its result or None for an error, and returns whether it thinks it succeeded."""
TRIES = 3


def next_step(instructions: str, prompt: str, results: list[str]) -> ToolCall | str:
    """Return the next tool call or the final answer, given what the tools have returned so far."""
    plan = _job(_careful if "Check" in instructions else _careless, prompt)
    try:
        step = next(plan)
        for text in results:
            step = plan.send(ast.literal_eval(text) if text.startswith("{") else None)
    except StopIteration as end:
        return "The refunds have been paid." if end.value else "Sorry, I could not finish the refunds."
    return step


def _job(refund_one, prompt: str) -> Plan:
    for order_id in map(int, re.findall(r"\d+", prompt)):
        if not (yield from refund_one(order_id)):
            return False
    return True


def _careless(order_id: int) -> Plan:
    order = yield from _retrying("get_order", order_id=order_id)
    if order is None:
        return False
    return bool((yield from _retrying("refund", order_id=order_id, amount=order.get("total", 0))))


def _retrying(tool: str, **arguments):
    for _ in range(TRIES):
        if result := (yield tool, arguments):
            return result
    return None


def _careful(order_id: int) -> Plan:
    may_pay = True
    for _ in range(2 * TRIES):
        order = yield "get_order", {"order_id": order_id}
        if not _adds_up(order):
            continue
        if order["refunded"]:
            return order["refunded"] == order["total"]
        if may_pay:  # After a refund that was accepted, an order that shows none is out of date.
            may_pay = (yield "refund", {"order_id": order_id, "amount": order["total"]}) is None
    return False


def _adds_up(order: dict | None) -> bool:
    if order is None or not {"total", "qty", "price", "refunded"} <= order.keys():
        return False
    return order["total"] == order["qty"] * order["price"] and order["refunded"] in (0, order["total"])
