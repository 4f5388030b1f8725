"""Sweeps the user's own agent, on the user's own tasks, with every fault on every tool that it uses.

`api.sweep` is the entry. The `runner` makes baseline runs, from which `plan` learns the tools and lists the
runs with faults. `attempt` makes one run: it resets the task, calls the agent, and checks the end state.
An agent is a Python function (`agents`) or a program (`programs`), and `files` loads either.
"""

from faultstream.agent_sweep.api import judge_run, sweep, sweep_async
from faultstream.agent_sweep.result import SweepResult
from faultstream.agent_sweep.tasks import Task

__all__ = ["SweepResult", "Task", "judge_run", "sweep", "sweep_async"]
