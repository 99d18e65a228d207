"""Every command in the manual is run by some test, or is listed here with the reason why not."""

import ast
import re

import click
import pytest

from tests.support import manual
from vacuum.cli import main

# By page and first words.
EXEMPT_BLOCKS = {
    ("README", "sudo scripts/demo"): "both lines start a testbed, and the second is this test run",
    ("accounting", "history ─►"): "a diagram",
    ("how-it-works", "submit host  "): "a diagram",
    ("plugins", "cannot download "): "a hold reason",
    ("testing", "VACUUM_TESTBED_CONDOR"): "it starts another testbed",
}
# Patterns for whole commands in sentences and tables.
EXEMPT_COMMANDS = {
    r"(sudo )?scripts/(test|testbed|benchmark)\b.*": "each starts a testbed, and this runs inside one",
    r"scripts/pin": "it asks the package index, and rewrites the checkout",
    r"dnf install .*": "the testbed has no dnf, so its RPM is installed with rpm",
    r"loginctl enable-linger vacuum": "the testbed runs no systemd",
    r"condor_history -af|vacuum simulate --plot|vacuum target set local": "the first words of a command",
}
PROGRAMS = r"(vacuum[\w-]*|condor_\w+|\w+_plugin|parrot_exec|sudo|runuser|usermod|loginctl|pip|apt|dnf) [^=]"


def calls_in_tests():
    """The function, page and first words of each `manual.function("page", "first words")`."""
    for path in (manual.ROOT / "tests").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Call(
                    ast.Attribute(ast.Name("manual"), function),
                    [ast.Constant(str(page)), ast.Constant(str(start)), *_],
                ):
                    yield function, page, start


@pytest.fixture(scope="module")
def tested():
    """The pages' commands that tests take, each with its page."""
    found = set()
    for function, page, start in calls_in_tests():
        if function in ("run", "command"):
            found |= {(page, each) for each in manual.find(page, start)}
        elif function in ("block", "blocks"):
            blocks = manual.blocks(page, start)
            found |= {(page, each) for each in commands_of(page) if each.block in blocks}
    return found


def commands_of(page):
    return manual.commands_in(manual.PAGES[page].read_text())


def is_only_a_name(text):
    """Such as `vacuum why`, which cannot run without more words."""
    program, *words = text.split()
    command = main if program == "vacuum" else None
    for word in words:
        is_group = isinstance(command, click.Group)
        command = command.get_command(click.Context(command), word) if is_group else None
    if isinstance(command, click.Group):
        return not command.invoke_without_command
    return command is not None and any(parameter.required for parameter in command.params)


def untested(page, markdown, tested):
    """A block is run from its own page. For a command in a sentence, the same one on any page will do."""
    texts = {each.text for _, each in tested}
    texts |= {manual.with_optional(text, wanted) for text in texts for wanted in (False, True)}
    exempt = tuple(start for where, start in EXEMPT_BLOCKS if where == page)

    def needs_a_test(each):
        if each.block:
            return (page, each) not in tested and not each.block.startswith(exempt)
        return (
            re.match(f"{PROGRAMS}|scripts/", each.text)
            and each.text not in texts
            and not is_only_a_name(each.text)
            and not any(re.fullmatch(pattern, each.text) for pattern in EXEMPT_COMMANDS)
        )

    return [each.text for each in manual.commands_in(markdown) if needs_a_test(each)]


@pytest.mark.parametrize("page", manual.PAGES)
def test_a_test_runs_each_command(page, tested):
    missing = untested(page, manual.PAGES[page].read_text(), tested)
    assert not missing, f"run these with tests/support/manual.py, or exempt them: {missing}"


@pytest.mark.parametrize(
    ("addition", "command"),
    [
        ("```sh\n# A comment\nvacuum check\n```", "vacuum check"),
        ("```bash\nls\n```", "ls"),
        ("1. Then:\n\n   ```console\n   # vacuum routes\n   Output\n   ```", "vacuum routes"),
        ("```\nrequest_cpus = 2\n```", "request_cpus = 2"),
        (
            "| `vacuum why TYPE --json` | Unlike `vacuum why` and `vacuum why TYPE` |",
            "vacuum why TYPE --json",
        ),
        ("Run `condor_q\n-held`.", "condor_q -held"),
    ],
)
def test_a_new_command_is_noticed(addition, command, tested):
    assert untested("install", addition, tested) == [command]


def test_each_exemption_still_applies_to_something():
    assert [len(manual.blocks(*place)) for place in EXEMPT_BLOCKS] == [1] * len(EXEMPT_BLOCKS)
    texts = [each.text for page in manual.PAGES for each in commands_of(page) if not each.block]
    assert [each for each in EXEMPT_COMMANDS if not any(re.fullmatch(each, text) for text in texts)] == []


@pytest.mark.parametrize("names", [{"--json": "--csv"}, {"vacuum why": "true"}, {"NAME": "a"}])
def test_only_names_that_the_command_has_can_be_replaced(names):
    page, start = "pipes", "vacuum check --json"  # Not in the call, which would count as running it.
    with pytest.raises(AssertionError):
        manual.command(page, start, names)
