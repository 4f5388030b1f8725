"""Frames from /metrics endpoints."""
