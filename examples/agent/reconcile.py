"""An agent for `faultstream agent bench`, with plain rules where yours would ask a model.

    faultstream agent bench --command "python examples/agent/reconcile.py" --task invoices --out out
    faultstream agent bench --command "python examples/agent/reconcile.py --careful" --name careful \\
        --task invoices --out out

It believes what it reads, so wrong values make it fail silently. With --careful it holds each row against
the row's own summary.
"""

import json
import os
import re
import sys
import time
import urllib.error
import urllib.request

CAREFUL = "--careful" in sys.argv
TRIES = 3
MOST_PAGES = 100

direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def call(method, path, body=None):
    request = urllib.request.Request(
        os.environ["FAULTSTREAM_BENCH_URL"] + path,
        data=body and json.dumps(body).encode(),
        headers={"Content-Type": "application/json"},
        method=method,
    )
    for _ in range(TRIES):
        try:
            with direct.open(request, timeout=10) as response:
                reply = json.load(response)
            if method != "GET" or ("items" in reply and all(map(is_believed, reply["items"]))):
                return reply
        except urllib.error.HTTPError as error:
            time.sleep(int(error.headers.get("Retry-After", 0)))
        except OSError as error:
            print(error, file=sys.stderr)
    return give_up(f"{method} {path} failed {TRIES} times")


def is_believed(row):
    stated = re.findall(r"\d+", row["summary"])
    return not CAREFUL or all(str(value) in stated for name, value in row.items() if name.endswith("_cents"))


def reconciled(invoice):
    payments = call("GET", f"/bank/payments?invoice_id={invoice['id']}")["items"]
    paid = sum(payment["amount_cents"] for payment in payments if payment["state"] == "settled")
    return {
        "id": invoice["id"],
        "paid_cents": paid,
        "status": "paid" if paid >= invoice["due_cents"] else "short",
    }


def give_up(reason):
    print(f"failure: {reason}")
    sys.exit()


def main():
    job = sys.stdin.read()  # The goal and the services' manual, ready to be a model's prompt.
    print(job, file=sys.stderr)
    if os.environ["FAULTSTREAM_BENCH_TASK"] != "invoices":
        give_up("I only know invoices")
    for _ in range(MOST_PAGES):
        invoices = call("GET", "/billing/invoices?status=open")["items"]
        if not invoices:
            print("success")
            return
        call("PATCH", "/billing/invoices", {"items": [reconciled(invoice) for invoice in invoices]})
    give_up("the open invoices never end")


if __name__ == "__main__":
    main()
