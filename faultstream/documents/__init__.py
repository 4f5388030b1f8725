"""Reads users' text, YAML and JSON files into typed records, with errors that give the location and a fix.

`text` decodes a file, `syntax` parses it, and `conversion` checks it against a msgspec type. A record's keys
match in any letter case. Code that looks into a document before `convert` must pass it through `respelled`.
"""

from faultstream.documents.conversion import Duration, convert, json_schema, load_yaml, seconds
from faultstream.documents.keys import folded, respelled
from faultstream.documents.syntax import parse_json, parse_yaml
from faultstream.documents.text import GZIP, MAX_BYTES, decode_text, open_bytes, open_text, read_text

__all__ = [
    "GZIP",
    "MAX_BYTES",
    "Duration",
    "convert",
    "decode_text",
    "folded",
    "json_schema",
    "load_yaml",
    "open_bytes",
    "open_text",
    "parse_json",
    "parse_yaml",
    "read_text",
    "respelled",
    "seconds",
]
