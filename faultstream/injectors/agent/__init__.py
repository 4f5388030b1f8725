"""Faults in an agent's tool calls, for the length of an experiment's phase."""
