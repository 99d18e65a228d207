"""`parrot_exec -M PATH=URL COMMAND...` becomes the command, which sees each tree at its path."""

import argparse
import contextlib
import os
import re
import signal
import sys
from pathlib import Path

from transfer_plugins.failures import TransferError
from transfer_plugins.trees.view import show

CANNOT_SHOW, CANNOT_RUN, NOT_FOUND = 125, 126, 127
"""Exit statuses, as those of `env`."""


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="parrot_exec", description="Run a command that sees remote software trees at local paths."
    )
    parser.add_argument(
        "-M",
        "--mount",
        action="append",
        required=True,
        type=_mount,
        metavar="PATH=URL",
        help="such as /cdf=parrot://grow/www.example.org/cdf; may be repeated",
    )
    parser.add_argument("--prefetch", action="store_true", help="fetch everything first, even with FUSE")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command:
        parser.error("name a command to run")
    # As it was at the start, since Python may have added a locale to it.
    variables = Path("/proc/self/environ").read_bytes().split(b"\0")
    environment = dict(variable.partition(b"=")[::2] for variable in variables if variable)
    try:
        show(arguments.mount, prefetch=arguments.prefetch)
    except (TransferError, OSError) as error:
        print(f"parrot_exec: {error}", file=sys.stderr)
        return CANNOT_SHOW
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would too.
        signal.signal(number, signal.SIG_DFL)
    with contextlib.suppress(FileNotFoundError):
        os.chdir(Path.cwd())  # It may be one of the paths.
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        print(f"parrot_exec: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN


def _mount(text: str) -> tuple[Path, str]:
    found = re.fullmatch(r"(.+?)=(?:parrot:/)?(/grow/.+)", text, re.DOTALL)  # parrot_run's form will do too.
    if not found or Path(found[1]).resolve() == Path("/"):
        raise argparse.ArgumentTypeError("must be PATH=parrot://grow/HOST[:PORT]/tree, with a PATH below /")
    return Path(found[1]).resolve(), f"parrot:/{found[2]}"
