"""The README and docs/ point only at files, headings and flags that exist."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import pytest
from markdown_it import MarkdownIt
from markdown_it.token import Token

from faultstream.cli import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND_LINE = re.compile(r"^\s*(?:\w+=\S+ +)*faultstream (.+)", re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page: Path) -> list[Token]:
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """The page's headings, as GitHub names them."""
    blocks = tokens(page)
    headings = [blocks[i + 1].content for i, block in enumerate(blocks) if block.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page: Path) -> Iterator[str]:
    for block in tokens(page):
        for span in block.children or ():
            if link := span.attrGet("href") or span.attrGet("src"):
                yield str(link)


def resolves(link: str, page: Path) -> bool:
    parts = urlsplit(link)
    if parts.scheme:
        return True
    target = page.parent / unquote(parts.path) if parts.path else page
    return target.exists() and (not parts.fragment or parts.fragment in anchors(target))


def command_lines(page: Path) -> Iterator[str]:
    for block in tokens(page):
        if block.type == "fence":
            yield from COMMAND_LINE.findall(block.content.replace("\\\n", " "))


def unknown_words(line: str) -> Iterator[str]:
    """The commands and flags in a command line that faultstream does not have."""
    command: click.Command = cli
    for word in shlex.split(line, comments=True):
        if word in ("--", "|", "&&"):
            return
        if word.startswith("--"):
            options = command.get_params(click.Context(command))
            if not any(word.partition("=")[0] in option.opts for option in options):
                yield word
        elif isinstance(command, click.Group):
            if word not in command.commands:
                yield word
                return
            command = command.commands[word]


@each_page
def test_relative_links_resolve(page):
    assert [link for link in links(page) if not resolves(link, page)] == []


@each_page
def test_command_lines_use_flags_that_exist(page):
    assert [(line, word) for line in command_lines(page) for word in unknown_words(line)] == []
