"""Moved. This module goes once its last caller has followed."""

from faultstream.clients.models.model import CallBudget

__all__ = ["CallBudget"]
