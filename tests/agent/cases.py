"""Every fault on the second of three calls to a tool, and what an agent gets from the last two."""

from dataclasses import dataclass, field


class Shop:
    """Each result tells how much has been delivered so far."""

    def __init__(self):
        self.reads, self.rows = 0, []

    def get_item(self) -> dict[str, float]:
        self.reads += 1
        return item(100 * self.reads)

    def add_rows(self, rows: list[int]) -> dict[str, int]:
        self.rows += rows
        return {"stored": len(self.rows)}


def item(qty, **changes):
    return {"id": 7, "qty": qty, "confidence": 0.5} | changes


@dataclass
class Off:
    """Equals any number that lies from `least` to `most` away from the true one."""

    true: float
    least: float
    most: float

    def __eq__(self, value):
        return self.least <= abs(value - self.true) <= self.most


@dataclass
class Case:
    type: str
    read: bool
    results: list
    """Text stands for an error, and None for no result."""
    params: dict = field(default_factory=dict)

    @property
    def arguments(self):
        return {} if self.read else {"rows": [1, 2]}

    def rule(self, name):
        return {"id": name, "type": self.type, "path": name, "at_call": 2, "params": self.params}


BRIEFLY = {"delay_s": 0.01}
QTY = {"fields": ["qty"]}
REFUSED, TIMED_OUT = "Connection refused", "The request timed out"

CASES = {
    "timeout": Case("timeout", False, [TIMED_OUT, {"stored": 4}], BRIEFLY),
    "commit": Case("timeout", False, [TIMED_OUT, {"stored": 6}], BRIEFLY | {"commit": True}),
    "rate_limit": Case("rate_limit", True, ["Too Many Requests; retry after 1 s", item(200)]),
    "schema_drift": Case("schema_drift", True, [{"id": 7, "qty_v2": 200, "confidence": 0.5}, item(300)]),
    "stale_data": Case("stale_data", True, [item(100), item(300)]),
    "delta": Case("silently_wrong_values", True, [item(Off(200, 10, 20)), item(300)], QTY),
    "garble": Case(
        "silently_wrong_values", True, [item(Off(200, 1e6, 1e12)), item(300)], QTY | {"mode": "garble"}
    ),
    "confidence": Case("corrupted_confidence", True, [item(200, confidence=0.95), item(300)]),
    "lost_ack": Case("partial_write", False, ["Internal Server Error", {"stored": 6}]),
    "subset": Case("partial_write", False, [{"stored": 3}, {"stored": 5}], {"mode": "subset"}),
    "unreachable": Case("unreachable", True, [REFUSED, item(200)]),
    "slow": Case("slow", True, [item(200), item(300)], BRIEFLY),
    "drop": Case("drop", False, [None, {"stored": 4}]),
    "delay": Case("delay", True, [item(200), item(300)], BRIEFLY),
    "duplicate": Case("duplicate", False, [{"stored": 4}, {"stored": 8}]),
    "corrupted": Case("corrupted_message", False, [{"stored": 4}, {"stored": 6}]),
    "dead_peer": Case("dead_peer", False, [REFUSED, REFUSED]),  # Last, as it takes the other tools with it.
}
