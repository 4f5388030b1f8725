"""Replays a file with the default settings, for the tests that must show an alert."""

import json

import faultstream


def alerts_of(folder, text, name):
    (folder / name).write_text(text)
    faultstream.replay([folder / name], out=folder / "out")
    [alerts] = (folder / "out").glob("*/alerts.jsonl")
    return [json.loads(line) for line in alerts.read_text().splitlines()]
