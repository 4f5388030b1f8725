"""Breaks an agent's calls to its model's API in the provider's own wire format, through the proxy.

`channel_for` recognises such a call. `wire.WireFormat` is what the faults need to know of a format, and each
format is one module and one entry in `channel.FORMATS`. `content` edits what a reply says, `stream` holds
back the events that a fault needs, and `runner` applies the rules.
"""

from faultstream.agent.model_api.channel import channel_for

__all__ = ["channel_for"]
