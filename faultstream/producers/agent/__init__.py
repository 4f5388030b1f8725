"""An agent's tool calls and decisions go in, and a frame for each step comes out.

tool_calls.py and confidence.py define the series, and frames.py cuts them into steps.
"""
