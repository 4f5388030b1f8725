"""Moved. This module goes once its last caller has followed."""

from faultstream.clients.models.model import Transcript

__all__ = ["Transcript"]
