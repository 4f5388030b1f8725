"""Moved. This module goes once its last caller has followed."""

from faultstream.producers.load.wrk.process import stalls_on_silence

__all__ = ["stalls_on_silence"]
