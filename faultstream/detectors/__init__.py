"""Anomaly detectors: windows of values go in, and a score for each window comes out.

A detector sees no fault and opens no alert. To add one, subclass `Detector` (base.py), name the class in
registry.py or in the entry point group `faultstream.detectors`, and test it with conformance.py.
"""

from faultstream.detectors.base import (
    Assessment,
    Baseline,
    Columns,
    Condition,
    Detector,
    State,
    Tuning,
    Window,
    narrowed,
)

__all__ = [
    "Assessment",
    "Baseline",
    "Columns",
    "Condition",
    "Detector",
    "State",
    "Tuning",
    "Window",
    "narrowed",
]
