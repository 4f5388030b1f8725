"""Turns events into JSON records and back, for Kafka's topics and for a run's recording on disk."""

from faultstream.codec.records import DecodeError, Decoder, Encoder, UnknownNames, decode, encode

__all__ = ["DecodeError", "Decoder", "Encoder", "UnknownNames", "decode", "encode"]
