"""Turns an LLM agent's tool calls and decisions into series that detectors can score.

tool_calls.py and confidence.py define the series, and frames.py cuts them into steps.
"""
