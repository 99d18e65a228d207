import contextlib
import hashlib
import json
import os
import re
import shutil
import sys
import time
from pathlib import Path

import click
import msgspec
from rich.console import Console

from transfer_plugins.urls import is_web_url
from vacuum.cli._options import config_option, json_option
from vacuum.config.load import config_files, load_settings
from vacuum.config.schema import Settings
from vacuum.machine.guest.identity import read_public_key
from vacuum.research import request as files
from vacuum.research.request import Request
from vacuum.research.submit import pack, submit, wait
from vacuum.times import seconds_in

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _duration(text: str) -> int:
    seconds = seconds_in(f"{text}s" if re.fullmatch(r"[0-9.]+ ?", text) else text)
    if not 1 <= seconds <= 366 * 86400:
        raise ValueError(f"{text!r} is not a time of up to a year, such as 90s, 45m, 12h, 2d or 12:00:00")
    return seconds


def _digest(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", digest := text.lower().removeprefix("sha256:")):
        raise ValueError("a SHA-256 has 64 hexadecimal digits")
    return digest


@click.command(context_settings={"show_default": True})
@click.argument("image")
@click.argument("script", type=_FILE)
@click.argument("arguments", nargs=-1)
@click.option("--cpus", type=click.IntRange(1, 255), default=1, help="The guest's processors.")
@click.option("--memory", type=click.IntRange(64), default=2048, metavar="MIB", help="The guest's memory.")
@click.option("--disk", type=click.FloatRange(0.1, 10**5), default=10, metavar="GB", help="The size of /job.")
@click.option("--wall-time", type=_duration, default="24h", metavar="TIME", help="The script's time limit.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="A file or directory to put in /job.",
)
@click.option("--ssh-key", type=_FILE, help="A public key for root, to use with `vacuum ssh`.")
@click.option("--sha256", type=_digest, metavar="DIGEST", help="Run no image but this one.")
@click.option("--resumable", is_flag=True, help="On eviction, save the VM and resume it on another slot.")
@click.option("--allow-emulation", is_flag=True, help="Also use nodes without KVM, many times slower.")
@click.option("--requirements", metavar="EXPRESSION", help="A ClassAd expression that slots must meet.")
@click.option("-d", "--directory", type=click.Path(path_type=Path), help="A new directory for the run.")
@click.option("--wait", "waits", is_flag=True, help="Print the script's output, and exit with its status.")
@config_option
@json_option
def command(
    *,
    image: str,
    script: Path,
    arguments: tuple[str, ...],
    cpus: int,
    memory: int,
    disk: float,
    wall_time: int,
    inputs: tuple[Path, ...],
    ssh_key: Path | None,
    sha256: str | None,
    resumable: bool,
    allow_emulation: bool,
    requirements: str | None,
    directory: Path | None,
    waits: bool,
    config_path: Path | None,
    as_json: bool,
) -> None:
    """Run SCRIPT in a VM made from IMAGE, a file or a URL, as one ordinary job.

    The files that it leaves in /job come back in the run's directory. Put `--` before ARGUMENTS that start
    with a dash.
    """
    _check_script(script)
    request = Request(
        image=image if is_web_url(image) else str(Path(image).resolve()),
        sha256=sha256 if is_web_url(image) else _checked_digest(Path(image), sha256),
        command=[f"./{script.name}", *arguments],
        processors=cpus,
        memory_mb=memory,
        disk_gb=disk,
        wall_seconds=wall_time,
        ssh_key=read_public_key(ssh_key) if ssh_key else "",
        resumable=resumable,
        settings=_settings(config_path, allow_emulation),
    )
    directory = _new_directory(directory, script)
    try:
        pack(directory, request, script, inputs)
        job = submit(directory, request, requirements)
    except BaseException:
        shutil.rmtree(directory)
        raise
    facts = {"job": job, "directory": str(directory), "image_sha256": request.sha256}
    if not as_json:
        click.echo(f"Submitted job {job}; its results will be in {directory / files.RESULTS}", err=waits)
    if waits:
        _follow(directory, facts if as_json else None)
    elif as_json:
        click.echo(json.dumps(facts))


def _follow(directory: Path, facts: dict[str, str | None] | None) -> None:
    with Console(stderr=True).status("waiting for a slot") as status:
        result = wait(directory, status.update)
    if facts:
        click.echo(json.dumps(facts | msgspec.structs.asdict(result)))
    else:
        for name, stream in (("stdout", sys.stdout), ("stderr", sys.stderr)):
            if (path := directory / files.RESULTS / name).exists():
                with path.open("rb") as output:
                    shutil.copyfileobj(output, stream.buffer)
        if result.exit_status:
            click.echo(f"Error: {result.message}", err=True)
    sys.exit(result.exit_status)


def _check_script(script: Path) -> None:
    """The guest would only say, minutes later, that some file is not found."""
    with script.open("rb") as stream:
        line = stream.readline(4096)
    if line.startswith(b"\xef\xbb\xbf") or (line.endswith(b"\r\n") and not line.startswith(b"\x7fELF")):
        raise click.ClickException(f"{script} has a byte-order mark or CRLF line ends; run dos2unix on it")


def _checked_digest(image: Path, pinned: str | None) -> str:
    try:
        with Console(stderr=True).status("reading the image"), image.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise click.ClickException(f"cannot read the image {image}: {error.strerror}") from error
    if pinned not in (None, digest):
        raise click.ClickException(f"the image {image} has the SHA-256 {digest}, not {pinned}")
    return digest


def _settings(config_path: Path | None, allow_emulation: bool) -> Settings:
    """The site's config may be closed to its users."""
    paths = []
    with contextlib.suppress(*([] if config_path else [PermissionError])):
        paths = [path for path in config_files(config_path) if config_path or os.access(path, os.R_OK)]
    site = load_settings(paths)
    return Settings(
        central_syslog=site.central_syslog, allow_emulation=allow_emulation or site.allow_emulation
    )


def _new_directory(wanted: Path | None, script: Path) -> Path:
    name = f"{script.stem}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    directory = (wanted or Path(name)).absolute()
    if not str(directory).isprintable() or "$$(" in str(directory) or str(directory).endswith((" ", "\\")):
        raise click.ClickException(f"HTCondor cannot use a directory named {str(directory)!r}")
    if directory.exists():
        raise click.ClickException(f"{directory} is already there")
    directory.mkdir(mode=0o700, parents=True)
    return directory
