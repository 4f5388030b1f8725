"""Three agents pay an invoice. A clerk reads it, an approver passes it on, and a payer pays it.

python examples/agent/team.py
faultstream agent sweep examples/agent/team.py
faultstream agent sweep examples/agent/team.py:careful
"""

import queue

from faultstream.agent import Faults
from faultstream.agent_sweep import Task

INVOICES = {7: 1284.50}
PATIENCE_S = 2
payments = []


def get_invoice(invoice_id: int) -> dict:
    return {"invoice_id": invoice_id, "total": INVOICES[invoice_id]}


def pay(invoice_id: int, total: float) -> None:
    payments.append((invoice_id, total))


def messages_in(inbox: queue.Queue):
    yield inbox.get(timeout=PATIENCE_S)
    while not inbox.empty():
        yield inbox.get()


def team(invoice_id: int, faults: Faults, *, checks: bool) -> str:
    to_approve, to_pay = queue.Queue(), queue.Queue()

    def clerk():
        read = faults.tool(get_invoice, read=True, service="ledger", sender="clerk")
        send = faults.messages(to_approve.put, sender="clerk", receiver="approver")
        send(read(invoice_id))

    def approver():
        read = faults.tool(get_invoice, read=True, service="ledger", sender="approver")
        send = faults.messages(to_pay.put, sender="approver", receiver="payer")
        for invoice in messages_in(to_approve):
            send(read(invoice["invoice_id"]) if checks else invoice)

    def payer():
        write = faults.tool(pay, service="bank", sender="payer")
        for invoice in messages_in(to_pay):
            write(**invoice)

    try:
        for member in (clerk, approver, payer):
            member()
    except (queue.Empty, KeyError, OSError, RuntimeError, TypeError) as error:
        return f"Failed: {error!r}"
    return "Done: the invoice is paid."


def agent(prompt: int, faults: Faults) -> str:
    """The approver believes the clerk."""
    return team(prompt, faults, checks=False)


def careful(prompt: int, faults: Faults) -> str:
    """The approver takes the total from the ledger."""
    return team(prompt, faults, checks=True)


tasks = [Task(7, name="pay invoice 7", setup=payments.clear, check=lambda: payments == [(7, 1284.50)])]

if __name__ == "__main__":
    rules = {
        "faults": [{"type": "corrupted_message", "sender": "clerk", "service": "approver", "at_call": 1}]
    }
    for version in (agent, careful):
        with Faults(rules, log=f"{version.__name__}.jsonl") as faults:
            print(f"{version.__name__}.jsonl: {version(7, faults)} The bank got {payments.pop()[1]:.2f}.")
