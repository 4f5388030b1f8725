"""Judges how an agent copes with faults, and provides a benchmark of jobs to judge it on.

An agent (`agents`) and a `grid` of tasks and faults go in. Each run gives the agent a `job` on a `database`
behind HTTP `services` and the fault proxy, and then grades the data that the agent left. A `folder` of judged
runs and an HTML `page` come out. Start with `runner.Bench`. `judging` also works on a user's own logs.
"""
