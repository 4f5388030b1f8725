"""A source and an injector as a plug-in would have them. The fault is a file named after its target."""

from pathlib import Path

from faultstream.injectors import BaseFault, Injector
from faultstream.producers import PollingProducer


class QueueDepth(PollingProducer):
    folder: str
    token: str = ""

    async def poll(self):
        return {'queue_depth{service="mail"}': len(list(Path(self.folder).iterdir()))}


class Backlog(BaseFault, frozen=True, kw_only=True, tag="backlog"):
    note: str = ""


class Spool(Injector):
    folder: str
    api_key: str = ""

    FAULTS = (Backlog,)

    async def details(self, fault):
        return {"file": f"{self.folder}/{fault.target}"}

    async def apply(self, injection):
        Path(injection.details["file"]).touch()

    @classmethod
    async def remove(cls, injection):
        Path(injection.details["file"]).unlink(missing_ok=True)
