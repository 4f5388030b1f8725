"""Reads Prometheus during a run: `producer` polls queries, and `alert_rules` polls the user's alerts."""
