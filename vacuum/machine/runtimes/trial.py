"""A sandbox in which a runtime finds out whether it works on this node."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from vacuum.machine.sandbox import Sandbox


@contextlib.contextmanager
def trial_sandbox() -> Iterator[Sandbox]:
    with tempfile.TemporaryDirectory() as directory:
        sandbox = Sandbox(Path(directory))
        sandbox.create()
        yield sandbox
