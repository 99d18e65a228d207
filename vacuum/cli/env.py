import os
import sys
from pathlib import Path

import click
import msgspec

from vacuum.cli._options import config_option, json_option
from vacuum.environments import builder
from vacuum.environments.explain import explain
from vacuum.environments.lockfile import locked
from vacuum.environments.request import DEFAULT_CHANNEL, Environment, Request, split_packages
from vacuum.errors import VacuumError


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--os", "wanted_os", metavar="NAME", help="The operating system, such as `almalinux 9`.")
@click.option("--image", help="The container for nodes with another system: a path, or docker://NAME.")
@click.option("-p", "--package", "packages", multiple=True, help="Such as `python=3.15`. May be repeated.")
@click.option("--channel", help=f"A mirror's URL or directory.  [default: {DEFAULT_CHANNEL}]")
@click.option(
    "--lock",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Use exactly the versions in this file, which is written if it is missing.",
)
@click.option("--refresh", is_flag=True, help="Choose the versions afresh.")
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where packages are installed.  [default: ~/.cache/htcondor-vacuum/environments]",
)
@click.option("--explain", "only_explain", is_flag=True, help="Print the plan, and install and run nothing.")
@json_option
@config_option
@click.argument("words", metavar="[COMMAND]...", nargs=-1, type=click.UNPROCESSED)
def command(
    wanted_os: str | None,
    image: str | None,
    packages: tuple[str, ...],
    channel: str | None,
    lock: Path | None,
    refresh: bool,
    cache: Path | None,
    only_explain: bool,
    as_json: bool,
    config_path: Path | None,
    words: tuple[str, ...],
) -> None:
    """Run a command, or a shell, with an operating system and packages.

    What this host has is used if it fits. Otherwise the command runs in a container, and packages that
    are still missing are installed from conda-forge into a cache.
    """
    request = Request(
        wanted_os, _absolute(image), split_packages(" ".join(packages)), _absolute(channel) or DEFAULT_CHANNEL
    )
    cache = cache or builder.user_cache()
    environment = locked(lock, request, cache, refresh=refresh) if lock else Environment(request)
    is_report = only_explain or as_json
    plan = builder.plan(environment, cache, os.environ.get("PATH", ""), fetch=not is_report, refresh=refresh)
    if is_report:
        click.echo(msgspec.json.encode(plan) if as_json else explain(environment.request, plan))
        return
    if not plan.is_cached and sys.stderr.isatty():
        click.echo(f"Installing {len(plan.install)} packages into {plan.prefix}", err=True)
    shell = "/bin/sh" if plan.image else os.environ.get("SHELL", "/bin/sh")
    whole = [*builder.provide(plan, [Path.cwd()]), *(words or [shell])]
    try:
        os.execvp(whole[0], whole)
    except OSError as error:
        raise VacuumError(f"cannot run {whole[0]}: {error.strerror}") from error


def _absolute(name: str | None) -> str | None:
    """A directory that happens to be called conda-forge is not the channel."""
    is_path = name and name != DEFAULT_CHANNEL and Path(name).exists()
    return str(Path(name).resolve()) if name and is_path else name
