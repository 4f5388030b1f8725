"""Campaigns, which spend a budget of injections on finding as many weaknesses of a system as possible.

A campaign file goes in, and `space` expands it into candidate faults. One of the `strategies` chooses each
candidate, which runs as an ordinary experiment, and `judging` finds the signals that it set off. A resumable
`folder` with a `report` comes out. Start with `runner.run_campaign`.
"""
