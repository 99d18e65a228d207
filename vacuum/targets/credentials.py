"""A target's SSH key or token. HTCondor's helpers look for them in the account's home directory."""

import os
import socket
from pathlib import Path

from vacuum import site
from vacuum.account import find_account
from vacuum.errors import VacuumError
from vacuum.files import write_atomically
from vacuum.programs import run_program
from vacuum.targets.registry import Target, directory_of

_INCLUDE = f"Include {site.TARGET_DIR}/*/ssh_config\n"
_SSH_CONFIG = """Host {alias}
    HostName {host}
    Port {port}
    User {user}
    IdentityFile {directory}/key
    IdentitiesOnly yes
    UserKnownHostsFile {directory}/known_hosts
    StrictHostKeyChecking accept-new
    HashKnownHosts no
    BatchMode yes
    ForwardAgent no
    ConnectTimeout 20
    ServerAliveInterval 30
    LogLevel ERROR
"""


def home() -> Path:
    return Path(find_account().pw_dir)


def make_home() -> None:
    """A system account often has none. Only root can make it."""
    if os.getuid() == 0 and not home().exists() and home().name != "nonexistent":
        home().mkdir(mode=0o700, parents=True)
        os.chown(home(), find_account().pw_uid, find_account().pw_gid)


def in_home(*parts: str) -> Path:
    if not os.access(home(), os.W_OK):
        advice = f"give it one with `usermod --home /var/lib/{site.ACCOUNT} {site.ACCOUNT}`"
        raise VacuumError(f"{site.ACCOUNT} cannot write to its home directory, {home()}; {advice}")
    path = home()
    for part in parts:
        (path := path / part).mkdir(mode=0o700, exist_ok=True)
    return path


def alias(target: Target) -> str:
    """HTCondor passes ssh nothing but a host's name, so each target gets a name of its own."""
    return f"{target.name}.vacuum-target"


def set_up_login(target: Target) -> str:
    """Make the key unless there is one, and return its public half."""
    directory = directory_of(target.name)
    if not (directory / "key").exists():
        comment = f"vacuum-{target.name}@{socket.gethostname()}"
        _keygen("-q", "-t", "ed25519", "-N", "", "-C", comment, "-f", directory / "key")
    user, _, address = (target.login or "").rpartition("@")
    host, _, port = address.partition(":")
    fields = {"alias": alias(target), "host": host, "port": port or 22, "user": user, "directory": directory}
    write_atomically(directory / "ssh_config", _SSH_CONFIG.format_map(fields).encode(), durable=True)
    config = in_home(".ssh") / "config"
    if _INCLUDE not in (text := config.read_text() if config.exists() else ""):
        write_atomically(config, (_INCLUDE + text).encode(), durable=True)
    return (directory / "key.pub").read_text().strip()


def host_keys(target: Target) -> list[str]:
    """The fingerprints that were accepted at the first contact. No other will be."""
    path = directory_of(target.name) / "known_hosts"
    return _keygen("-l", "-f", path).splitlines() if path.exists() else []


def token_file(name: str) -> Path:
    return home() / ".condor/tokens.d" / f"vacuum-target-{name}"


def keep_token(name: str, token: bytes) -> None:
    in_home(".condor", "tokens.d")
    write_atomically(token_file(name), token, durable=True)


def _keygen(*arguments: str | Path) -> str:
    return run_program("ssh-keygen", "openssh-client", *arguments)
