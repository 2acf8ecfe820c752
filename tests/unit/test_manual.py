"""The manual points at things that exist."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*MANUAL, *sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("roles/*/README.md")), ROOT / "examples/README.md"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_an_index_lists_every_page():
    indexes = [page for page in MANUAL if page.name == "README.md"]
    listed = {index.parent / target for index in indexes for target in re.findall(r"\]\(([^)#]+)", index.read_text())}
    assert set(MANUAL) - listed == {ROOT / "docs/README.md"}


def test_the_code_names_only_pages_that_exist():
    files = [
        path for pattern in ("plugins/**/*.py", "tests/[lb]*/**/*.py", "docs/iam/*") for path in ROOT.glob(pattern)
    ]
    named = {name for path in files for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_list_of_messages_quotes_real_ones():
    trees = (ast.parse(path.read_text()) for path in (ROOT / "plugins").rglob("*.py"))
    texts = "\n".join(str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    quoted = re.findall(r"^\| `([^`]+)` \|", (ROOT / "docs/reference/messages.md").read_text(), re.MULTILINE)
    assert len(quoted) > 15
    assert [message for message in quoted if message not in texts] == []
