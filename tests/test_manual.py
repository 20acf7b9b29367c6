"""The README and the manual point only at pages and headings that exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
SOURCE = "benchmarks cli clients demos deploy engine realtime tests training".split()
TEXT = {"", ".py", ".toml", ".yaml", ".js", ".html"}


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """The names that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    # A heading that occurs twice would send the reader to the first, whichever was meant.
    return target.exists() and (not anchor or anchors(target).count(anchor) == 1)


@pytest.mark.parametrize("page", [ROOT / "README.md", *MANUAL], ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/([\w-]+\.md)\)", prose(ROOT / "README.md"), re.M)
    assert sorted(listed) == [page.name for page in MANUAL]


def test_the_source_names_only_pages_that_exist():
    files = [file for folder in SOURCE for file in (ROOT / folder).rglob("*") if file.is_file()]
    named = [
        (file, link)
        for file in files
        if file.suffix in TEXT
        for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", file.read_text("utf-8", "replace"))
    ]
    assert named
    assert [each for each in named if not resolves(each[1], ROOT / "README.md")] == []
