"""Recognizes the series that are running totals, and turns them into rates.

`recognition` says which series are counters, with `evidence` from their values. `rates` converts one, and
`conversion` joins these steps.
"""

from faultstream.offline.readers.counters.conversion import convert_counters

__all__ = ["convert_counters"]
