"""A small social network of six local processes, for the demo and the tests to break.

`open_sandbox` starts it, and yields a `Sandbox` with each service's ports and pid file. Every service serves
Prometheus metrics, and is restarted if it dies. The package imports nothing else from faultstream.
"""

from faultstream.sandbox.launch import SandboxError, open_sandbox
from faultstream.sandbox.layout import CALLS, SERVICES, Sandbox, Service

__all__ = ["CALLS", "SERVICES", "Sandbox", "SandboxError", "Service", "open_sandbox"]
