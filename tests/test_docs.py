"""The manual keeps up with the code."""

import re

import pytest

from scripts import command_reference
from tests.support import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_command_reference_is_current():
    page = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    assert page == command_reference.page(), "run `make docs`"


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def examples(name):
    """What follows the command wherever the manual types it, bar the generated reference."""
    pages = (page for page in PAGES if page.name != "commands.md")
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages).replace("\\\n", " ")
    typed = re.findall(rf"\b{name}( [^`|#\n&;]*)", text)
    return [re.sub(r"\"[^\"]*\"|'[^']*'", "", each) for each in typed]


@pytest.mark.parametrize("name", command_reference.commands())
def test_examples_use_only_flags_that_exist(name):
    command = command_reference.commands()[name]
    spellings = (flag for each in command.params for flag in (*each.opts, *each.secondary_opts))
    known = {flag for flag in spellings if flag.startswith("--")}
    typed = examples(name)
    used = set(re.findall(r" (--[\w-]+)", " ".join(typed))) - {"--help"}
    assert typed, "add an example of this command to the manual"
    assert used or not known, "add an example with one of this command's flags"
    assert used - known == set()
