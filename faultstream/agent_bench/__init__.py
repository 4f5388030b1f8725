"""The agent bench: jobs on a database behind HTTP services, run under a grid of faults and graded."""
