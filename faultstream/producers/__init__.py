"""Sources of telemetry and load. A producer turns one of them into a frame of values for each tick of a run.

To add one, subclass `PollingProducer` (or `Producer`, to yield the events yourself), name the class below or
in the entry point group `faultstream.producers`, and test it with `conformance.check_producer`.
"""

from faultstream.producers.base import PollingProducer, Producer, Sample, TickGrid
from faultstream.registry import Registry

__all__ = ["PRODUCERS", "PollingProducer", "Producer", "Sample", "TickGrid"]

PRODUCERS: Registry[Producer] = Registry(
    "source",
    Producer,
    "faultstream.producers",
    {
        "prometheus": "faultstream.producers.prometheus.producer:PrometheusProducer",
        "scrape": "faultstream.producers.scrape.producer:ScrapeProducer",
        "load": "faultstream.producers.load.generator:LoadGenerator",
        "wrk": "faultstream.producers.load.wrk.producer:WrkProducer",
    },
)
