"""The manual names only files, headings, commands and flags that exist, and its lists are whole."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import pytest

from docs import generate_commands
from faultstream.agent.rules import RULE_TYPES
from faultstream.cli import cli
from faultstream.detectors import registry
from tests.docs.manual import DOCS, PAGES, command_lines, tokens
from tests.support.services import ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def spans(page: Path):
    return [span for block in tokens(page) for span in block.children or ()]


def anchors(page: Path) -> set[str]:
    """The page's headings, as GitHub names them."""
    blocks = tokens(page)
    headings = [blocks[i + 1].content for i, block in enumerate(blocks) if block.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page: Path) -> Iterator[tuple[Path, str]]:
    """The file and the anchor of each link into the repository."""
    for span in spans(page):
        if link := span.attrGet("href") or span.attrGet("src"):
            parts = urlsplit(str(link))
            if not parts.scheme:
                yield (page.parent / unquote(parts.path)).resolve() if parts.path else page, parts.fragment


def flags_of(command: click.Command) -> set[str]:
    return {flag for option in command.get_params(click.Context(command)) for flag in option.opts}


def flags_at_or_below(command: click.Command) -> set[str]:
    return flags_of(command).union(*map(flags_at_or_below, getattr(command, "commands", {}).values()))


def unknown_words(words: list[str]) -> Iterator[str]:
    """The commands and flags in a command line that faultstream does not have."""
    command: click.Command = cli
    for word in words:
        if word in ("--", "|", "&&"):
            return
        if word.startswith("--"):
            if word.partition("=")[0] not in flags_of(command):
                yield word
        elif isinstance(command, click.Group):
            if word not in command.commands:
                yield word
                return
            command = command.commands[word]


@each_page
def test_relative_links_resolve(page):
    broken = [(file, at) for file, at in links(page) if not file.exists() or (at and at not in anchors(file))]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {file for file, _ in links(ROOT / "README.md")}


@each_page
def test_command_lines_use_flags_that_exist(page):
    assert [(line, word) for line in command_lines(page) for word in unknown_words(line)] == []


@each_page
def test_flags_in_the_text_exist(page):
    of_other_programs = {"--wait", "--latency", "--published", "--new-services"}
    of_other_programs |= {"--csv", "--csv-full-history", "--reset-stats"}  # Locust's
    code = [span.content.split()[0] for span in spans(page) if span.type == "code_inline"]
    named = {word.partition("=")[0] for word in code if word.startswith("--")}
    assert named - of_other_programs <= flags_at_or_below(cli)


def test_the_commands_page_is_current():
    assert generate_commands.PAGE.read_text(encoding="utf-8") == generate_commands.render(), "run: make docs"


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        (["reference/agent-faults.md", "how-to/break-a-model-api.md"], RULE_TYPES),
        (["reference/detectors.md"], registry.available()),
    ],
)
def test_a_table_has_a_row_for_each_name(pages, names):
    text = "".join((DOCS / page).read_text(encoding="utf-8") for page in pages)
    assert [name for name in names if f"\n| `{name}` |" not in text] == []
