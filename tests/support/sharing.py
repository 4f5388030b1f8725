"""Servers that all of pytest-xdist's workers share.

The first worker that needs a server starts it and writes its address to a file. That worker also stops
it, once no worker uses a shared server any more. Tests keep apart by their own topic prefix or namespace.
"""

import contextlib
import fcntl


@contextlib.contextmanager
def locked(path, kind=fcntl.LOCK_EX):
    """Hold a lock on a file. The kernel releases the lock of a worker that dies."""
    with path.open("a") as file:
        fcntl.flock(file, kind)
        yield


class SharedServers:
    """One worker's share of the servers whose addresses are in `folder`."""

    def __init__(self, folder):
        self._folder = folder
        self._started, self._using = contextlib.ExitStack(), contextlib.ExitStack()
        self._has_started_one = False

    def address(self, name, server):
        """Return a server's address. `server` is a context manager that yields one, if none runs yet."""
        self._using.enter_context(locked(self._folder / "users.lock", fcntl.LOCK_SH))
        file = self._folder / f"{name}.address"
        with locked(self._folder / f"{name}.lock"):
            if not file.exists():
                address = self._started.enter_context(server)
                self._has_started_one = True
                file.write_text(address)
                self._started.callback(file.unlink)
            return file.read_text()

    def close(self):
        """Stop the servers that this worker started, after waiting for the other workers to finish."""
        self._using.close()
        if self._has_started_one:
            with locked(self._folder / "users.lock"):
                self._started.close()
