"""The manual's commands, read from its Markdown.

A test names a page, such as `targets` or `README`, and the first words of a command or a block there. Give
both as plain strings in the call: that is how tests/manual/test_coverage.py knows that the command is run.
`names` maps the page's example names and placeholders to the test's own; a list gives one for each use.
"""

import contextlib
import os
import pwd
import re
import subprocess
import textwrap
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from tests.support import commands

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
FILE_KINDS = ("ini", "json", "toml")
"""Blocks of any other kind, or of none, are taken to hold commands."""

_FENCED = re.compile(r"^ *(`{3,}|~{3,}) *(\w*).*\n((?s:.*?))^ *\1", re.MULTILINE)
_PROMPT = re.compile(r"^[$#] ", re.MULTILINE)


class Command(NamedTuple):
    text: str
    block: str | None = None
    """None if it stands in a sentence or a table."""
    output: str = ""


def fenced(markdown):
    """Each block's kind and text."""
    return [(kind, textwrap.dedent(text)) for _, kind, text in _FENCED.findall(markdown)]


def commands_in(markdown):
    """Each line of a block of commands, and whatever else is set as code."""
    found = []
    for kind, text in fenced(markdown):
        if kind == "console":
            typed = (part.partition("\n") for part in _PROMPT.split(text) if part)
            found += [Command(line, text, output) for line, _, output in typed]
        elif kind not in FILE_KINDS:
            lines = map(str.strip, text.splitlines())
            found += [Command(line, text) for line in lines if line and not line.startswith("#")]
    spans = re.findall(r"`([^`]+)`", _FENCED.sub("", markdown))
    return found + [Command(" ".join(span.replace(r"\|", "|").split())) for span in spans]


def find(page, start):
    """The places of the command that is `start`, or else of the only one that begins so."""
    found = [each for each in commands_in(PAGES[page].read_text()) if each.text.startswith(start)]
    found = [each for each in found if each.text == start] or found
    texts = {each.text for each in found}
    assert len(texts) == 1, f"{page}.md should have one command that starts with {start!r}, and has {texts}"
    return found


def blocks(page, start):
    found = [text for _, text in fenced(PAGES[page].read_text()) if text.startswith(start)]
    assert found, f"{page}.md has no block that starts with {start!r}"
    return found


def block(page, start, names=None):
    (text,) = blocks(page, start)
    return _renamed(text, names)


def command(page, start, names=None, *, optional=False):
    """With `optional`, it has the words that the page puts in square brackets."""
    text = find(page, start)[0].text
    assert not optional or with_optional(text, True) != text, f"{text!r} has no optional words"
    return _renamed(with_optional(text, optional), names)


def output(page, start, names=None):
    """What a console block shows that the command prints."""
    return _renamed(find(page, start)[0].output, names)


def with_optional(text, wanted):
    return re.sub(r" \[(-[^\]]*)\]", r" \1" if wanted else "", text)


def run(page, start, names=None, *, optional=False, **options):
    return shell(command(page, start, names, optional=optional), **options)


def shell(script, *, user=None, env=None, **options):
    """A user gets their own home directory. `env` adds to the environment."""
    environment = dict(os.environ)
    if user:
        environment["HOME"] = pwd.getpwnam(user).pw_dir
        environment.pop("XDG_CACHE_HOME", None)
    return commands.run("sh", "-ec", script, user=user, env=environment | (env or {}), **options)


@contextlib.contextmanager
def running(line, **options):
    """For a command that goes on until it is stopped."""
    with subprocess.Popen(["sh", "-c", f"exec {line}"], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def _renamed(text, names):
    if not names:
        return text
    assert not [name for name in names if name.startswith(("-", "vacuum ", "condor_"))], (
        "only names may change"
    )
    pattern = "|".join(rf"(?<!\w){re.escape(name)}(?!\w)" for name in sorted(names, key=len, reverse=True))
    assert set(re.findall(pattern, text)) == names.keys(), f"{text!r} does not have all of {list(names)}"
    values = {name: iter(new) if isinstance(new, list) else repeat(new) for name, new in names.items()}
    return re.sub(pattern, lambda match: str(next(values[match[0]])), text)
