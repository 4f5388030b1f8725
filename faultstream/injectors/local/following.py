"""Moved. This module goes once its last caller has followed."""

from faultstream.injectors.local.children import Follower

__all__ = ["Follower"]
