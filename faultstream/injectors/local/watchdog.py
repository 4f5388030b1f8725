"""The process that holds a pause or pressure, and undoes it whatever becomes of its parent.

It reads its plan from standard input and writes news to standard output. It lets go at its own
deadline, on SIGTERM or SIGHUP, or when there is anything more to read, as when the pipe closes.
"""

import contextlib
import os
import select
import signal
import sys
import time

import msgspec
import psutil

from faultstream.injectors.local.holds import Hold, Lost, PauseHold, PressureHold
from faultstream.injectors.local.identity import is_alive
from faultstream.injectors.local.plans import LANDING_S, PausePlan, StatusMessage, WatchedPlan, as_line

LANDING_POLL_S = 0.005
HOLDING_POLL_S = 0.1


class InterruptibleSleep:
    """Sleep that ends when we are told to let go."""

    def __init__(self) -> None:
        self._signalled, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)

    def is_pulled(self, within_s: float) -> bool:
        readable, _, _ = select.select([sys.stdin, self._signalled], [], [], within_s)
        return bool(readable)


def watch(plan: WatchedPlan, leash: InterruptibleSleep) -> StatusMessage:
    target = plan.process.find()
    if target is None:
        return StatusMessage("failed", time.time(), f"process {plan.process.pid} had ended")
    hold = PauseHold(plan) if isinstance(plan, PausePlan) else PressureHold(plan)
    landed, detail = False, ""
    try:
        _land(hold, leash)
        landed = True
        _tell(StatusMessage("active", time.time()))
        _keep(hold, target, plan.duration_s, leash)
    except (Lost, psutil.Error, OSError) as error:
        detail = str(error) if is_alive(target) else f"process {target.pid} ended"
    finally:
        hold.release()
    return StatusMessage("cleared" if landed else "failed", time.time(), detail)


def _land(hold: Hold, leash: InterruptibleSleep) -> None:
    deadline = time.monotonic() + LANDING_S
    if not leash.is_pulled(0):
        hold.apply()
    while not leash.is_pulled(LANDING_POLL_S):
        if hold.has_landed():
            return
        if time.monotonic() > deadline:
            raise Lost(f"it showed no effect within {LANDING_S:g} s")
    raise Lost("it was stopped before it took effect")


def _keep(hold: Hold, target: psutil.Process, duration_s: float, leash: InterruptibleSleep) -> None:
    deadline = time.monotonic() + duration_s
    while (left_s := deadline - time.monotonic()) > 0 and not leash.is_pulled(min(left_s, HOLDING_POLL_S)):
        if not is_alive(target):
            raise psutil.NoSuchProcess(target.pid)
        hold.check()


def _tell(news: StatusMessage) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), as_line(news))


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    leash = InterruptibleSleep()
    if order := sys.stdin.buffer.readline():
        _tell(watch(msgspec.json.decode(order, type=WatchedPlan), leash))


if __name__ == "__main__":
    main()
