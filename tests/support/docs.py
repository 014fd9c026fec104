"""The README and the pages under docs/, as CommonMark parses them."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

from support.programs import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    not_run: str | None  # the reason in a `<!-- not run: REASON -->` just above it


@cache
def tokens(page: Path):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, *languages):
    found = []
    for before, token in zip([None, *tokens(page)], tokens(page), strict=False):
        if token.type == "fence" and token.info in languages:
            marker = re.fullmatch(r"<!-- not run: (.+) -->\s*", before.content if before else "")
            found.append(Block(token.info, token.content, marker and marker[1]))
    return found


def pages_with(*languages):
    return [page for page in PAGES if blocks(page, *languages)]


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    return [url for child in inline if (url := child.attrGet("href") or child.attrGet("src"))]


def anchors(page):
    """As GitHub makes them from the headings."""
    pairs = zip(tokens(page), tokens(page)[1:], strict=False)
    titles = [
        "".join(child.content for child in title.children)
        for opening, title in pairs
        if opening.type == "heading_open"
    ]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}
