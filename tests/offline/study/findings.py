"""Result files in the study's format read back as findings, and small parts of the stand-in archive."""

import csv
import gzip
import json
import math
import re
import zipfile

import pytest

from faultstream.offline.study.dataframes import table
from faultstream.offline.study.records import Findings


def read_findings(folder):
    published = {}
    for path in sorted([*folder.glob("*.csv"), *folder.glob("*.json")]):
        component = re.match(r"component(\d)", path.name)
        published.setdefault(int(component[1]) if component else 1, {})[path.name] = read_file(path)
    return {component: findings_of(files) for component, files in published.items()}


def findings_of(published=None, corrected=None, notes=()):
    """Make findings from files in which each table is a list of rows."""
    published, corrected = (
        {name: table(each) if ".csv" in name else each for name, each in (files or {}).items()}
        for files in (published, corrected)
    )
    return Findings(published, corrected, notes)


def read_file(path):
    if path.suffix == ".json":
        return json.loads(path.read_text())
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        return [{column: _typed(cell) for column, cell in row.items()} for row in csv.DictReader(file)]


def copy_part(archive, pattern, to):
    """Write a zip of the members whose names match a regular expression."""
    with zipfile.ZipFile(archive) as whole, zipfile.ZipFile(to, "w") as part:
        for name in filter(re.compile(pattern).search, whole.namelist()):
            part.writestr(name, whole.read(name))
    return to


def detector(name, **measures):
    """A row of the corrected Component 5 summary."""
    return {
        "detector": name,
        "runs": 40,
        "median_auc": 0.9,
        "auc_q1": 0.8,
        "auc_q3": 0.95,
        "auc_ci_lo": 0.85,
        "auc_ci_hi": 0.93,
        "faults": 40,
        "detected": 31,
        "median_delay_s": 25.0,
        "false_alerts": 2,
        "quiet_runs": 4,
        "quiet_runs_with_alert": 1,
        "p_against_clock_holm": 0.01,
    } | measures


def _typed(cell):
    for kind in (int, float):
        try:
            return kind(cell)
        except ValueError:
            continue
    return {"": None, "True": True, "False": False}.get(cell, cell)


def leaves(document, place=""):
    if isinstance(document, dict | list):
        for key, child in document.items() if isinstance(document, dict) else enumerate(document):
            yield from leaves(child, f"{place}/{key}")
    else:
        yield place, document


def assert_same(ours, theirs):
    """The same fields in the same order, with the same types and values."""
    ours, theirs = dict(leaves(ours)), dict(leaves(theirs))
    assert list(ours) == list(theirs)
    assert {
        place: (ours[place], theirs[place]) for place in ours if not agree(ours[place], theirs[place])
    } == {}


def agree(ours, theirs):
    if type(ours) is not type(theirs):
        return False
    return math.isclose(ours, theirs, rel_tol=1e-9) if isinstance(ours, float) else ours == theirs


def differences(ours, theirs, place="", skip=()):
    """Yield where our values are not those of the study, leaving out the keys and detectors in `skip`."""
    if isinstance(theirs, dict):
        if theirs.get("detector") in skip:
            return
        for key in theirs:
            # Notes and sources are prose, and ours are in our own words.
            if key not in skip and key != "source" and "note" not in key:
                yield from differences(ours[key], theirs[key], f"{place}.{key}", skip)
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), place
        for number, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from differences(*pair, f"{place}[{number}]", skip)
    elif ours != theirs and ours != pytest.approx(theirs, rel=1e-9, abs=1e-12):
        yield f"{place}: {ours!r} is not {theirs!r}"
