"""Write reference/commands.md from the commands' own help. `make docs` runs this."""

import inspect
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from faultstream.cli import cli

PAGE = Path(__file__).parent / "reference" / "commands.md"
INTRODUCTION = """\
# Commands

`make docs` generates this page from `--help`.

Flags can also be set in the environment, as `FAULTSTREAM_TOKEN` for `--token`; put passwords there. Standard
output carries the results, and standard error the progress and the log. `faultstream --verbose COMMAND` adds
the libraries' log. [Exit codes](outputs.md#exit-codes) are listed with the outputs."""


def render() -> str:
    """Return the page. A flag that several commands define alike is described once, at the end."""
    commands = list(_commands(click.Context(cli, info_name="faultstream")))
    uses = Counter(entry for context in commands for entry in _flags(context).values())
    sections = [INTRODUCTION]
    for context in commands:
        flags = _flags(context)
        arguments = [piece for piece in context.command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
        shared = [f"`{name}`" for name, entry in flags.items() if uses[entry] > 1]
        sections += [
            f"## {context.command_path.removeprefix('faultstream ')}",
            f"`{' '.join([context.command_path, *arguments])}`" if arguments else "",
            inspect.cleandoc(context.command.help or ""),
            "\n".join(entry for entry in flags.values() if uses[entry] == 1),
            f"[Shared flags](#shared-flags): {', '.join(shared)}." if shared else "",
        ]
    sections += ["## Shared flags", "\n".join(entry for entry, count in uses.items() if count > 1)]
    return "\n\n".join(filter(None, sections)) + "\n"


def _commands(context: click.Context) -> Iterator[click.Context]:
    """Yield a context for each command at or below this one, leaving out the groups."""
    if not isinstance(context.command, click.Group):
        yield context
        return
    for name, command in context.command.commands.items():
        yield from _commands(click.Context(command, context, name))


def _flags(context: click.Context) -> dict[str, str]:
    """Map each visible flag of a command to its entry in a Markdown list."""
    entries = {}
    for option in context.command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            usage, text = record
            text = re.sub(r"(\d+)<=x<=", r"\1 to ", " ".join(text.split()))
            text = re.sub(r"\bx>=", "at least ", text)
            if option.envvar is None:
                text += " It has no environment variable."
            entries[option.opts[0]] = f"- `{usage.replace('INTEGER RANGE', 'N')}` {text}".rstrip()
    return entries


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
