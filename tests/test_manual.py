"""The manual says what the product does. tests/pool/test_install_page.py runs the install page."""

import re
import shlex
from pathlib import Path

import click
import pytest

from tests.support.commands import run, vacuum
from vacuum.cli import main
from vacuum.clusters.definition import read_definition
from vacuum.config.load import load_config
from vacuum.config.reference import reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, kinds):
    return re.findall(rf"```(?:{kinds})\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_key_reference_is_the_schemas():
    assert (ROOT / "docs/keys.md").read_text() == reference()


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
    for block in blocks(page, "ini"):
        (path := tmp_path / "a.conf").write_text(block)
        if "[cluster" in block:
            assert read_definition(path).size
        elif "vacuum_pipe" not in block:  # Loading that would fetch the pipe.
            # A fragment may lack what a whole type needs.
            assert [str(error) for error in load_config(path).errors if " needs " not in error.message] == []


def test_the_guides_pilot_does_its_tasks(image, public_path):
    guide = ROOT / "docs/experiments.md"
    task = "take_one_task() { [ $count -lt 2 ]; }\n"
    pilot = blocks(guide, "sh")[0].replace("take-one-task", "take_one_task").replace("while", f"{task}while")
    (public_path / "pilot.sh").write_text(pilot)
    (public_path / "mine.conf").write_text(blocks(guide, "ini")[0].replace("/path/to/image.sif", str(image)))
    assert (
        vacuum("run", "mine", "--config", "mine.conf", "--console", cwd=public_path).stdout
        == "200 Did 2 tasks\n"
    )


def test_the_simulators_examples_run():
    (script,) = [block for block in blocks(ROOT / "docs/backoff.md", "sh") if "simulate" in block]
    assert run("sh", "-ec", script, cwd=ROOT).stdout.count("router-2015") == 2
