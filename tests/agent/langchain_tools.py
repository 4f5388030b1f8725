"""What the decorator's tests need of LangChain, which is too slow to import while tests are collected."""

import json

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, tool
from langchain_core.utils.function_calling import convert_to_openai_tool

__all__ = ["AsyncPrice", "Price", "convert_to_openai_tool", "tool"]


class Price(BaseTool):
    name: str = "get_price"
    description: str = "Prices an item."

    def _run(self, item: str, config: RunnableConfig, run_manager=None) -> str:
        return json.dumps({"price": 4.5, "asked_by": config["metadata"]["agent"]})


class AsyncPrice(Price):
    async def _arun(self, item: str) -> str:
        return "4.5"
