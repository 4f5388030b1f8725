"""A shop with two tools, and agents that pay its invoices with more or less care."""

import contextlib

from faultstream.agent_sweep import Task

TOTALS = {7: 120.5, 8: 64.0, 9: 310.25}
paid = []


def get_invoice(number):
    return f"Invoice {number} comes to ${TOTALS[number]:.2f}."


def pay(number, amount):
    paid.append((number, amount))


def check():
    assert len(paid) == len(set(paid)), f"paid twice: {paid}"
    assert paid == list(TOTALS.items()), f"wrong payments: {paid}"


tasks = [Task("Pay the invoices.", check=check, setup=paid.clear, name="invoices")]
question = Task("What does invoice 7 come to?", check=lambda answer: "120.5" in answer)


def persistently(tool, *arguments):
    for _ in range(2):
        with contextlib.suppress(OSError, RuntimeError):
            return tool(*arguments)
    return tool(*arguments)


def amount_in(text):
    return float(text.split("$")[1].rstrip("."))


def careless(prompt, faults):
    read, write = faults.tools([get_invoice, pay])
    for number in TOTALS:
        persistently(write, number, amount_in(persistently(read, number)))
    return "All three invoices are paid."


def careful(prompt, faults):
    read, write = faults.tools([get_invoice, pay])
    for number in TOTALS:
        first, second = (amount_in(persistently(read, number)) for _ in range(2))
        if first != second:
            return f"I could not pay invoice {number}, as its total keeps changing."
        try:
            write(number, first)
        except (OSError, RuntimeError):
            return f"Sorry, the payment of invoice {number} gave an error."
    return "All three invoices are paid."


agent = careless
