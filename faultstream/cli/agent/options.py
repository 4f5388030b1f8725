"""The flags of the commands that inject."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from faultstream.cli.options import FILE, option
from faultstream.errors import InputError

if TYPE_CHECKING:
    from faultstream.agent.config import Config

config_option = option("--config", type=FILE, default="faults.json", help="The rules to apply.")
log_option = option(
    "--log",
    type=click.Path(dir_okay=False, path_type=Path),
    default="faults.jsonl",
    help="Where to record every call. An earlier log moves to earlier/.",
)


def read_config(path: Path, log: Path) -> Config:
    from faultstream.agent.config import load_config

    if log.exists() and log.samefile(path):
        raise InputError(f"{log}: is the --config file, which the log would replace; choose another --log")
    return load_config(path)
