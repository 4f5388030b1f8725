"""Faults on Kubernetes, through Chaos Mesh or LitmusChaos."""
