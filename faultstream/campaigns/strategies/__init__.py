"""Ways of choosing the next fault, one a file."""

from collections.abc import Callable

from faultstream.campaigns.strategies.adaptive import Adaptive
from faultstream.campaigns.strategies.base import Brief, Strategy
from faultstream.campaigns.strategies.coverage import Coverage
from faultstream.campaigns.strategies.shuffled import Shuffled

STRATEGIES: dict[str, Callable[[Brief], Strategy]] = {
    "adaptive": Adaptive,
    "random": Shuffled,
    "coverage": Coverage,
}
