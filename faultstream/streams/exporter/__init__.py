"""Exports runs' state as Prometheus metrics. samples.py defines them, and server.py serves them."""
