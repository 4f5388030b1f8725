"""Frames from PromQL queries (start at `producer`), and the user's own alerts (`alert_rules`)."""
