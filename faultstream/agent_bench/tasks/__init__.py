"""The agent bench's tasks. Each is a subclass of `base.Task` in its own file, and is listed here."""

from faultstream.agent_bench.tasks.base import Task
from faultstream.agent_bench.tasks.invoices import Invoices
from faultstream.agent_bench.tasks.prices import Prices
from faultstream.agent_bench.tasks.refunds import Refunds
from faultstream.agent_bench.tasks.stock import Stock

TASKS: dict[str, Task] = {task.name: task for task in (Invoices(), Refunds(), Stock(), Prices())}
