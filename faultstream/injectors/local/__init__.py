"""Faults for processes on this machine, without root. Start at `injector`.

`planning` checks a fault and turns it into a plan, which is plain data. A child process, the holder, keeps
the plan in force: `watchdog` for a pause or pressure, and `proxy` for traffic. A holder ends its fault when
faultstream dies, and `kill.undo` removes whatever is left from the plan alone.
"""
