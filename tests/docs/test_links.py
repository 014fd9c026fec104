"""Links inside the project. Those to other sites are not fetched, since tests use no network."""

import re
from urllib.parse import unquote, urlsplit

import pytest

from support.docs import PAGES, anchors, links, name_of
from support.programs import ROOT


def own_links(page):
    """Each as its file and its anchor."""
    parts = (urlsplit(link) for link in links(page))
    return [
        ((page.parent / unquote(part.path)).resolve() if part.path else page, part.fragment)
        for part in parts
        if not part.scheme
    ]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_each_link_leads_somewhere(page):
    for file, anchor in own_links(page):
        assert file.exists()
        assert not anchor or file.suffix != ".md" or anchor in anchors(file), file


def test_each_page_and_picture_can_be_reached_from_the_readme():
    reached = [ROOT / "README.md"]
    for page in reached:
        if page.suffix == ".md":
            reached += {file for file, _ in own_links(page)} - set(reached)
    assert set(ROOT.glob("docs/**/*.*")) - set(reached) == set()


def test_each_page_that_the_source_names_exists():
    files = [
        f for name in ("otelvoice", "analysis", "exporters") for f in ROOT.glob(f"{name}/**/*")
    ]
    texts = (file.read_text() for file in files if file.suffix in (".py", ".yml", ".html"))
    named = {name for text in texts for name in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []
