"""Campaigns, which search for a system's weaknesses by injecting a limited number of faults, one at a time.

`space` expands a campaign file into candidate faults. One of the `strategies` chooses the next candidate,
which runs as an ordinary experiment, and `judging` finds the signals (named checks) that it broke. Results go
to a resumable `folder`, with a `report`. Start with `runner.run_campaign`.
"""
