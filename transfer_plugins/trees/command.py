"""`parrot_exec -M PATH=URL COMMAND...` becomes the command, which sees each tree at its path."""

import argparse
import contextlib
import os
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
        os.execvp(command[0], command)
    except OSError as error:
        print(f"parrot_exec: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN


def _mount(text: str) -> tuple[Path, str]:
    path, _, url = text.partition("=")
    if url.startswith("/grow/"):  # As parrot_run takes it.
        url = f"parrot:/{url}"
    if not path or not url.startswith("parrot://grow/") or Path(path).resolve() == Path("/"):
        raise argparse.ArgumentTypeError("must be PATH=parrot://grow/HOST[:PORT]/tree, with a PATH below /")
    return Path(path).resolve(), url
