"""Frames from PromQL queries."""
