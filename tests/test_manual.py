"""The manual says what the product does. tests/manual/test_coverage.py sees that its commands are run."""

import re
import shlex

import click
import pytest

from tests.support import manual
from vacuum.cli import main
from vacuum.clusters.definition import read_definition
from vacuum.config.load import load_config
from vacuum.config.reference import reference

PAGES = list(manual.PAGES.values())
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def test_the_key_reference_is_the_schemas():
    assert manual.PAGES["keys"].read_text() == reference()


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@each_page
def test_commands_and_their_options_exist(page):
    for line in re.findall(r"(?:^(?:[$#] )?|`)vacuum ([a-z][^`\n]*)", page.read_text(), re.MULTILINE):
        command, words = main, shlex.split(line.replace("[", " ").replace("]", " "), comments=True)
        while isinstance(command, click.Group) and words and words[0].isalpha():
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        known = {name for parameter in command.params for name in parameter.opts} | {"--"}
        assert {word for word in words if word.startswith("--")} <= known, line


@each_page
def test_configs_have_only_keys_and_values_that_are_taken(page, tmp_path):
    for block in [text for kind, text in manual.fenced(page.read_text()) if kind == "ini"]:
        (path := tmp_path / "a.conf").write_text(block)
        if "[cluster" in block:
            assert read_definition(path).size
        elif "vacuum_pipe" not in block:  # Loading that would fetch the pipe.
            # A fragment may lack what a whole type needs.
            assert [str(error) for error in load_config(path).errors if " needs " not in error.message] == []
