"""The cap on what one command may ask of its models."""

from dataclasses import dataclass

from faultstream.errors import InputError


@dataclass
class CallBudget:
    """Every request counts, whether it is a retry or gets no reply. Models may share one."""

    limit: int
    spent: int = 0

    def spend(self) -> None:
        if self.spent >= self.limit:
            raise InputError(
                f"--max-calls: the budget of {self.limit} is spent; what is finished is kept, "
                "so give the same --out again to go on"
            )
        self.spent += 1
