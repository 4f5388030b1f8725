"""Moved. This module goes once its last caller has followed."""

from faultstream.injectors.local.plans import steps

__all__ = ["steps"]
