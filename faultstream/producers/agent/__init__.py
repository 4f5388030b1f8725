"""Frames from an agent's tool calls and decisions."""
