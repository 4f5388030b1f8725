"""Moved. This module goes once its last caller has followed."""

from faultstream.producers.load.wrk.outcome import Accountant

__all__ = ["Accountant"]
