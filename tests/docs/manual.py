"""The manual's pages, and the code blocks in them."""

import re
import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from tests.support.services import ROOT

DOCS = ROOT / "docs"
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "benchmarks/README.md",
    *sorted(DOCS.rglob("*.md")),
]
_COMMAND_LINE = re.compile(r"^\s*(?:\w+=\S+ +)*faultstream (.+)", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    """A fenced code block. One with a title is a file that the reader is told to save under that name."""

    page: Path
    line: int
    language: str
    title: str | None
    text: str

    def __str__(self) -> str:
        return f"{self.page.name}:{self.line}"


@cache
def tokens(page: Path) -> list[Token]:
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(*pages: Path, language: str | None = None) -> list[Block]:
    found = []
    for page in pages:
        for token in tokens(page):
            if token.type == "fence":
                info = re.fullmatch(r'(\w+)(?: title="(.+)")?', token.info)
                assert info, f"{page}:{token.map[0] + 1}: a code block needs a language"
                found.append(Block(page, token.map[0] + 1, info[1], info[2], token.content))
    return [block for block in found if language in (None, block.language)]


def save_files(page: Path, folder: Path, edit=str) -> None:
    """Save a page's titled blocks as a reader would, after passing each text through `edit`."""
    for block in blocks(page):
        if block.title:
            (folder / block.title).write_text(edit(block.text), encoding="utf-8")


def command_lines(page: Path) -> list[list[str]]:
    """The arguments of each `faultstream` command in a page's shell blocks."""
    script = "".join(block.text for block in blocks(page, language="sh")).replace("\\\n", " ")
    return [shlex.split(line, comments=True) for line in _COMMAND_LINE.findall(script)]
