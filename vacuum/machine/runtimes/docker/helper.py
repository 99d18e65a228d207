"""Containers of the node's own programs, for what takes root: a guest's firewall, and its files' owner.

Their image is empty but for the node's /usr, so nothing is pulled and no experiment's program is trusted.
"""

import contextlib
import io
import ipaddress
import re
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import docker
import docker.errors
import requests
from docker.models.containers import Container
from docker.types import Mount

from vacuum.addresses import own_addresses
from vacuum.errors import VacuumError
from vacuum.machine.runtimes.docker.wire import innermost, require_socket
from vacuum.machine.runtimes.isolation import firewall
from vacuum.programs import SEARCH_PATH
from vacuum.quarantine.entry import Entry

LABEL = "htcondor-vacuum.entry"
"""Every container of ours names the directory that its supervisor occupies."""

_IMAGE = "localhost/htcondor-vacuum-helper:1"


@contextlib.contextmanager
def engine() -> Iterator[docker.DockerClient]:
    try:
        with contextlib.closing(docker.DockerClient(f"unix://{require_socket()}", timeout=300)) as client:
            yield client
    except (docker.errors.DockerException, requests.RequestException) as error:
        raise VacuumError(f"the container engine failed: {explanation(error)}") from error


def explanation(error: Exception) -> str:
    return innermost(str(getattr(error, "explanation", None) or error))


def bind(source: Path, target: str, *, writable: bool = False, **options: Any) -> Mount:
    return Mount(target, str(source), "bind", read_only=not writable, **options)


def start_network(client: docker.DockerClient, entry: Entry, hostname: str) -> Container:
    """A container that only holds a network namespace, whose firewall is up before the guest joins it."""
    holder = _create(client, entry, ["sleep", "infinity"], ["NET_ADMIN"], hostname=hostname, init=True)
    holder.start()
    holder.reload()
    # The engine's bridge has the node on it, and every other container.
    closed = own_addresses()
    for network in holder.attrs["NetworkSettings"]["Networks"].values():
        for address, length in (("IPAddress", "IPPrefixLen"), ("GlobalIPv6Address", "GlobalIPv6PrefixLen")):
            if network.get(address):
                closed.append(str(ipaddress.ip_interface(f"{network[address]}/{network[length]}").network))
    name_servers = re.findall(r"(?m)^nameserver\s+([0-9a-fA-F.:]+)", _exec(holder, "cat", "/etc/resolv.conf"))
    _exec(holder, "nft", firewall(name_servers, closed))
    return holder


def take_back(client: docker.DockerClient, entry: Entry, directories: list[Path]) -> None:
    """Make the guest's files this account's. That also clears their set-user-ID bits."""
    owner = f"/taken/{len(directories)}"
    mounts = [bind(path, f"/taken/{number}", writable=True) for number, path in enumerate(directories)]
    command = ["sh", "-c", f"chown -hR --reference={owner} /taken/* ; chmod -R u+rwX,ug-s /taken/*"]
    mounts.append(bind(entry.path, owner, writable=True))
    capabilities = ["CHOWN", "DAC_OVERRIDE", "FOWNER"]
    helper = _create(client, entry, command, capabilities, mounts, network_mode="none", userns_mode="host")
    helper.start()
    helper.wait()


def containers(client: docker.DockerClient, entry: Entry | None = None) -> list[dict[str, Any]]:
    label = f"{LABEL}={entry.path}" if entry else LABEL
    return list(client.api.containers(all=True, filters={"label": label}))


def remove_containers(client: docker.DockerClient, entry: Entry) -> None:
    # A guest goes before the holder of its network, which has no name of ours.
    for found in sorted(containers(client, entry), key=lambda found: not is_guest(found)):
        with contextlib.suppress(docker.errors.NotFound):
            with contextlib.suppress(docker.errors.APIError):  # Podman would first wait for it to stop.
                client.api.kill(found["Id"])
            client.api.remove_container(found["Id"], v=True, force=True)


def is_guest(container: dict[str, Any]) -> bool:
    return any(name.startswith("/vacuum-") for name in container["Names"])


def probe() -> None:
    with engine() as client, tempfile.TemporaryDirectory() as directory:
        (entry := Entry(Path(directory))).occupy()
        try:
            start_network(client, entry, "probe")
        finally:
            remove_containers(client, entry)


def _create(
    client: docker.DockerClient,
    entry: Entry,
    command: list[str],
    capabilities: list[str],
    mounts: list[Mount] | None = None,
    **options: Any,
) -> Container:
    try:
        client.images.get(_IMAGE)
    except docker.errors.NotFound:
        client.api.import_image_from_data(_skeleton(), *_IMAGE.split(":"))
    return client.containers.create(
        _IMAGE,
        command,
        environment={"PATH": SEARCH_PATH},
        mounts=[bind(Path("/usr"), "/usr"), *(mounts or [])],
        labels={LABEL: str(entry.path)},
        cap_drop=["ALL"],
        cap_add=capabilities,
        security_opt=["label=disable"],
        **options,
    )


def _exec(helper: Container, *command: str) -> str:
    status, output = helper.exec_run(list(command))
    text = cast("bytes", output).decode(errors="replace")
    if status:
        raise VacuumError(f"{command[0]} cannot set up the guest's firewall: {text}")
    return text


def _skeleton() -> bytes:
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as image:
        for name in ("bin", "lib", "lib64"):  # Docker mounts its first process in /sbin.
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            image.addfile(link)
    return archive.getvalue()
