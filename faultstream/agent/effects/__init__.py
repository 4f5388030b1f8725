"""Applies each type of fault to an agent's call, in the same way for every front end.

A front end provides a `channel.Channel` to the real tool. Start with `runner.CallRunner`, which has a case
for each fault. The cases are made of the steps in `passage`. `writes` has the faults that change what a
receiver gets, `delays` the late delivery of a write, and `replies` the answers that we make up.
"""

from faultstream.agent.calls import NoEffect
from faultstream.agent.effects.channel import Channel, Reply
from faultstream.agent.effects.replies import REFUSED, RESET, TIMED_OUT, SyntheticReply
from faultstream.agent.effects.runner import CallRunner, exchange_for, run_call

__all__ = [
    "REFUSED",
    "RESET",
    "TIMED_OUT",
    "CallRunner",
    "Channel",
    "NoEffect",
    "Reply",
    "SyntheticReply",
    "exchange_for",
    "run_call",
]
