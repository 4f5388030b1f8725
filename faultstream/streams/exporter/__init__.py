"""Pipelines' state as Prometheus metrics: samples.py says which, and server.py collects and serves them."""
