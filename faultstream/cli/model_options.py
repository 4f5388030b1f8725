"""The flags that choose language models and limit their calls, shared by the commands that use models."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from faultstream.cli.options import Decorator, option
from faultstream.clients.models.names import FORMS, ModelName
from faultstream.errors import InputError

if TYPE_CHECKING:
    from faultstream.clients.models.model import Model

max_calls_option = option(
    "--max-calls",
    type=click.IntRange(min=1),
    default=200,
    help="Stop after this many requests to models, retries included.",
)
max_tokens_option = option(
    "--max-tokens",
    type=click.IntRange(min=1),
    default=2048,
    help="The longest reply, its reasoning included.",
)


def model_option(argument: str, purpose: str, *, multiple: bool = False) -> Decorator:
    return option(
        "--model",
        argument,
        metavar="API:MODEL",
        type=ModelName.parse,
        multiple=multiple,
        help=f"{FORMS}. {purpose}",
    )


def open_models(names: Sequence[ModelName], max_calls: int, out: Path) -> list[Model]:
    """Open models that share one call budget and one transcript. Nothing is sent or written yet."""
    from faultstream.clients.models.model import CallBudget, Model, Transcript
    from faultstream.clients.models.openai import KEY_VARIABLE

    arms = [name.arm for name in names]
    if twice := next((name for name in names if arms.count(name.arm) > 1), None):
        raise InputError(f'--model: "{twice.model}" is given twice')
    servers = sorted({name.server for name in names if name.server})
    if len(servers) > 1 and os.environ.get(KEY_VARIABLE, "").strip():
        raise InputError(
            f"--model: {KEY_VARIABLE} is one server's key, and would go to {' and '.join(servers)}; "
            "ask each server in a command of its own, with the same --out"
        )
    budget, transcript = CallBudget(max_calls), Transcript(out / "transcript.jsonl")
    return [Model.open(name, budget, transcript) for name in names]
