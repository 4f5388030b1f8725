"""Campaigns: a budget of injections, spent on a fault space by a strategy."""
