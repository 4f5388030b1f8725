"""The worker process of a local `cpu` or `memory` fault, which uses up processor time or memory.

    pressure.py cpu|memory AMOUNT GROUP LIFETIME_S --mark MARK

It imports nothing from faultstream, so that it starts quickly and uses little extra memory.
"""

import contextlib
import os
import signal
import sys
import threading
import time

PERIOD_S = 0.05


def burn(percent: float) -> None:
    while True:
        started = time.monotonic()
        while time.monotonic() - started < PERIOD_S * percent / 100:
            pass
        if percent < 100:
            time.sleep(max(0.0, started + PERIOD_S - time.monotonic()))


def occupy(size_mb: int) -> list[bytearray]:
    # If memory runs out, this makes Linux kill this process before any other.
    with contextlib.suppress(OSError):
        os.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"1000")
    # The data is random, since the kernel may share or compress pages of zeros.
    block = os.urandom(2**20)
    return [bytearray(block) for _ in range(size_mb)]


def _end_with_watchdog() -> None:
    os.read(0, 1)
    os._exit(0)


def main(resource: str, amount: str, group: str, lifetime_s: str) -> None:
    # An unhandled SIGALRM ends the process, so the kernel keeps this deadline whatever else hangs.
    signal.setitimer(signal.ITIMER_REAL, float(lifetime_s))
    threading.Thread(target=_end_with_watchdog, daemon=True).start()
    held = occupy(int(amount)) if resource == "memory" else []
    # Join the target's process group last, or the group's memory would rise before the fault is active.
    os.setpgid(0, int(group))
    os.write(1, b"\n")
    while held:
        signal.pause()
    burn(float(amount))


if __name__ == "__main__":
    main(*sys.argv[1:5])
