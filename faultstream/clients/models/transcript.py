"""Every exchange with a model, as JSON lines. It sees conversations only, never a header or a key."""

import os
import time
from pathlib import Path

import msgspec

from faultstream.writing import writing

VERSION = 1


class Transcript:
    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, event: str, **details: object) -> None:
        line = msgspec.json.encode({"version": VERSION, "time": time.time(), "event": event, **details})
        with writing(self.path), self.path.open("a+b") as file:
            if file.tell():
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # A crash cut the last line short.
                    file.write(b"\n")
            file.write(line + b"\n")
