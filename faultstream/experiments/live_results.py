"""A live run's result files, which a full disk may end and a resumed run rebuilds from a log of outputs."""

import asyncio
import contextlib
import logging
from pathlib import Path

from faultstream.codec import DecodeError, decode, encode
from faultstream.errors import InputError
from faultstream.events import Output, RunStarted
from faultstream.runs.results import Results, RunResult
from faultstream.writing import writing

log = logging.getLogger(__name__)


class LiveResults:
    def __init__(self, out: Path, started: RunStarted, log_path: Path, logged_bytes: int = 0) -> None:
        """The log's first `logged_bytes` are kept, and go into the files while the run goes on."""
        self._out = out
        self._results = Results(out, started)
        with writing(log_path):
            self._log = log_path.open("ab")
            self._log.truncate(logged_bytes)
        self.logged_bytes = logged_bytes
        self.failure: str | None = None
        self._rebuilding = asyncio.create_task(self._rebuild(log_path)) if logged_bytes else None

    def add(self, output: Output) -> None:
        if self.failure:
            return
        try:
            self.logged_bytes += self._log.write(encode(output) + b"\n")
            self._log.flush()
            if not self._rebuilding:
                self._results.add(output)
        except OSError as error:  # Alerts and the removal of faults matter more than files.
            self._fail(error)

    async def rebuilt(self) -> None:
        if self._rebuilding:
            await self._rebuilding

    def close(self) -> RunResult:
        with contextlib.suppress(OSError):
            self._log.close()
        if self.failure:
            with contextlib.suppress(OSError, ValueError):  # What was half written cannot be read back.
                self._results.close()
        else:
            try:
                return self._results.close()
            except OSError as error:
                self.failure = error.strerror
        raise InputError(
            f"{self._out}: the results are not whole: {self.failure}; "
            "make room, and `faultstream replay` gets them as far as the recording goes"
        )

    async def _rebuild(self, log_path: Path) -> None:
        """Read to the log's end, which moves on as this yields to the run."""
        try:
            with log_path.open("rb") as lines:
                while not self.failure and (line := lines.readline()):
                    if isinstance(output := decode(line), Output):
                        self._results.add(output)
                    await asyncio.sleep(0)
        except (OSError, DecodeError) as error:
            self._fail(error)
        self._rebuilding = None

    def _fail(self, error: OSError | DecodeError) -> None:
        self.failure = getattr(error, "strerror", None) or str(error)
        log.error("%s: %s; the result files end here and the run goes on", self._out, self.failure)
