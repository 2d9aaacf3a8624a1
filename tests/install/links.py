"""Fails unless every relative link in the Markdown under a folder leads to something in it."""

import re
import sys
from pathlib import Path


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def works(root, page, link):
    name, _, anchor = link.partition("#")
    target = (page.parent / name).resolve() if name else page
    if not (target.is_relative_to(root) and target.exists()):
        return False
    return not anchor or (target.suffix == ".md" and anchor in anchors(target))


root = Path(sys.argv[1]).resolve()
links = [
    (page, link)
    for page in sorted(root.rglob("*.md"))
    for link in re.findall(r"\]\(([^):\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
]
if not links:
    sys.exit(f"{root} has no links")
broken = [f"{page}: {link} leads nowhere" for page, link in links if not works(root, page, link)]
sys.exit("\n".join(broken) or None)
