"""Faults for processes on this machine, without root. Start at `injector`.

`planning` checks a fault and turns it into a plan, which is plain data. A child process, the holder, keeps
the fault active: `watchdog` for pause, cpu and memory faults, and `proxy` for traffic. It ends the fault if
faultstream dies, and `kill.undo` removes whatever is left from the plan alone.
"""
