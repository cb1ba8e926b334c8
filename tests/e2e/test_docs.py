"""What the manual points to is there."""

import re

import pytest
from support.basics import ROOT
from support.manual import PAGES

SOURCE_FOLDERS = (
    "clients|control-plane|examples|images|launcher|manifests|packaging|shared|sidecar|tests"
)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_every_source_file_that_is_named_exists(page):
    named = re.findall(rf"`((?:{SOURCE_FOLDERS})/[a-z0-9_/.-]+)`", page.read_text())
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_every_make_target_that_is_named_exists():
    """It is all that is checked of the commands that test_docs_examples.py does not run."""
    manual = "".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"(?:^|`|sudo )make ([a-z][a-z0-9-]*)(?=[ `\n])", manual, re.MULTILINE))
    files = [ROOT / "Makefile", *ROOT.glob("*/*.mk"), *ROOT.glob("*/*/build.mk")]
    rules = re.findall(
        r"^([a-z0-9 -]+):", "".join(path.read_text() for path in files), re.MULTILINE
    )
    assert "demo" in named
    assert named - set(" ".join(rules).split()) == set()


def test_every_test_that_the_security_page_cites_exists():
    cited = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/security.md").read_text()))
    sources = "".join(path.read_text() for path in ROOT.glob("tests/*/test_*.py"))
    assert cited
    assert cited - set(re.findall(r"^def (test_\w+)", sources, re.MULTILINE)) == set()
