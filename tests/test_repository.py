"""The manual's links resolve, and its examples use options that exist."""

import re
import shlex
from functools import cache

import pytest
import typer
from markdown_it import MarkdownIt

from camtrap_al.cli.app import app
from tests.conftest import REPOSITORY_ROOT

README = REPOSITORY_ROOT / "README.md"
PAGES = sorted(
    [
        *REPOSITORY_ROOT.glob("*.md"),
        *REPOSITORY_ROOT.glob("sample_data/*.md"),
        *REPOSITORY_ROOT.glob("docs/**/*.md"),
    ]
)


@cache
def parse_tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def iter_links(page):
    """Yield the file and anchor of each relative link or image in `page`."""
    for token in (child for block in parse_tokens(page) for child in block.children or ()):
        url = token.attrs.get("href") or token.attrs.get("src")
        if url and "://" not in url:
            path, _, anchor = url.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def get_anchors(page):
    """Return the anchors that GitHub generates from the headings of `page`."""
    return {
        re.sub(r"[^\w -]", "", text.content.lower()).replace(" ", "-")
        for opening, text in zip(parse_tokens(page), parse_tokens(page)[1:], strict=False)
        if opening.type == "heading_open"
    }


def iter_command_lines(page):
    """Yield the arguments of each `camtrap-al` example in `page`, fenced or inline."""
    for block in parse_tokens(page):
        for token in (block, *(block.children or ())):
            if token.type in ("fence", "code_inline"):
                for line in re.findall(r"^[$ ]*camtrap-al (.+)", token.content, re.MULTILINE):
                    yield shlex.split(line, comments=True)


@pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: page.relative_to(REPOSITORY_ROOT).as_posix()
)
def test_links_resolve(page):
    broken = [
        f"{file.relative_to(REPOSITORY_ROOT).as_posix()}#{anchor}"
        for file, anchor in iter_links(page)
        if not file.exists() or (anchor and anchor not in get_anchors(file))
    ]
    assert not broken


def test_examples_use_options_that_their_command_has():
    program, unknown = typer.main.get_command(app), []
    for page in PAGES:
        for words in iter_command_lines(page):
            command = program
            for word in words:
                options = {
                    name
                    for option in command.params
                    for name in option.opts + option.secondary_opts
                }
                if word.startswith("--") and word not in {
                    *options,
                    "--help",
                    "--project",
                    "--verbose",
                }:
                    unknown.append(f"{page.name}: {word} in {shlex.join(words)}")
                command = getattr(command, "commands", {}).get(word, command)
    assert not unknown


def test_every_page_is_reachable_from_the_readme():
    unreached, to_visit = {*PAGES} - {README}, [README]
    while to_visit:
        linked_pages = unreached & {file for file, _ in iter_links(to_visit.pop())}
        unreached -= linked_pages
        to_visit += linked_pages
    assert not unreached
