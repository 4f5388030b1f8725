"""Faults on Kubernetes, through Chaos Mesh or LitmusChaos. Start at `injector`.

`preflight` turns a fault into a checked resource, and `lifecycle` creates, follows and removes it. `observer`
reports the faults that others create. All that differs between the tools is behind `tool.ChaosTool`.
"""
