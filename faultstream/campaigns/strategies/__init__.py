"""Strategies, which choose a campaign's next fault. Each implements `base.Strategy` and is listed here."""

from collections.abc import Callable

from faultstream.campaigns.strategies.adaptive import Adaptive
from faultstream.campaigns.strategies.base import Coverage, Shuffled, Strategy, StrategyContext
from faultstream.campaigns.strategies.llm import LlmStrategy

STRATEGIES: dict[str, Callable[[StrategyContext], Strategy]] = {
    "adaptive": Adaptive,
    "random": Shuffled,
    "coverage": Coverage,
    "llm": LlmStrategy,
}
