"""The manual's links lead somewhere, and the README leads to every page."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
README, PAGES = ROOT / "README.md", sorted((ROOT / "docs").glob("*.md"))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links(page):
    """The file and the anchor of each link within the project."""
    targets = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_no_link_is_broken():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in [README, *PAGES]
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES) <= {file for file, _ in links(README)}
