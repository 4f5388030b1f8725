"""Parses and formats PromQL-style series names, and works out which service each series belongs to.

`names` has the syntax, `labels` the conventions of the systems that write labels, and `services` joins them.
"""

from faultstream.series.labels import NAMING_LABELS, WORKLOAD_LABELS, service_of_pod
from faultstream.series.names import format_series, metric_of, parse_series, quote, split_series
from faultstream.series.services import Calls, Spellings, fold_series, mismatch_of, selects, services_of

__all__ = [
    "NAMING_LABELS",
    "WORKLOAD_LABELS",
    "Calls",
    "Spellings",
    "fold_series",
    "format_series",
    "metric_of",
    "mismatch_of",
    "parse_series",
    "quote",
    "selects",
    "service_of_pod",
    "services_of",
    "split_series",
]
