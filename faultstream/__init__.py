"""Streaming fault detection for chaos experiments.

The Python API is `run`, `replay`, `study` and `open_run`, and `faultstream.api` defines it. Its names are
imported when they are first used, so that `import faultstream` is instant.
"""

import importlib
from typing import TYPE_CHECKING

from faultstream.version import __version__ as __version__

__all__ = ["FinishedRun", "RunSet", "open_run", "replay", "run", "study"]
__all__ += ["replay_async", "run_async", "study_async"]

if TYPE_CHECKING:
    from faultstream.api import RunSet, open_run, replay, replay_async, run, run_async, study, study_async
    from faultstream.runs.finished import FinishedRun
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "faultstream.runs.finished" if name == "FinishedRun" else "faultstream.api"
        return getattr(importlib.import_module(module), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
