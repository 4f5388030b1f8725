"""Faults on Kubernetes, through Chaos Mesh or LitmusChaos. Start at `injector`.

`preflight` turns a fault into a checked resource, and `lifecycle` creates, follows and removes it. All that
differs between the two tools is behind `tool.ChaosTool`.
"""
