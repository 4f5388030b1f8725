"""What a release wrote must open in every later one. Add a folder for each version; never edit a sample."""

import json
import math
from pathlib import Path

import msgspec

FORMATS = Path(__file__).parent


def samples(*patterns):
    """The files or folders of every version that match, of which each pattern must find some."""
    found = [sorted(FORMATS.glob(f"v*/{pattern}")) for pattern in patterns]
    assert all(found), patterns
    return [path for paths in found for path in paths]


def name_of(path):
    return path.relative_to(FORMATS).as_posix()


def as_json(record):
    return json.loads(msgspec.json.encode(record))


def lost(new, old, place="$"):
    """Where `new` lacks or changes something of `old`. A record may gain fields at any depth.

    >>> lost({"a": [1, {"c": 2}], "d": 3}, {"a": [0, {"b": 2}]})
    ['$.a[0]: 0 became 1', '$.a[1].b: is gone']
    """
    if isinstance(old, dict) and isinstance(new, dict):
        return [
            loss
            for key, value in old.items()
            for loss in (
                lost(new[key], value, f"{place}.{key}") if key in new else [f"{place}.{key}: is gone"]
            )
        ]
    if isinstance(old, list) and isinstance(new, list) and len(new) == len(old):
        return [loss for n, value in enumerate(old) for loss in lost(new[n], value, f"{place}[{n}]")]
    if new == old or all(isinstance(each, float) and math.isnan(each) for each in (new, old)):
        return []
    return [f"{place}: {old!r:.200} became {new!r:.200}"]
