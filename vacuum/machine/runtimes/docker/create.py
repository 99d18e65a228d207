"""Pull a machine's image and create its container, ready to start."""

import contextlib
import re
import time
from pathlib import Path
from typing import Any

import docker
import docker.errors
from docker.types import LogConfig, Mount
from docker.utils import parse_repository_tag

from vacuum import site
from vacuum.errors import VacuumError
from vacuum.machine.blame import ExperimentError
from vacuum.machine.runtimes.docker.helper import LABEL, bind, engine, explanation, start_network
from vacuum.machine.runtimes.mounts import Bind, container_binds
from vacuum.machine.sandbox import Image, Sandbox, is_account
from vacuum.machine.spec import Machine
from vacuum.space import capacity
from vacuum.web import refuse_local

_SHARES_PER_PROCESSOR = 1024
_PROCESSES_PER_PROCESSOR = 8192
_PULLED = site.IMAGE_DIR / "docker"
_PULL_TO_CREATE_SECONDS = 60
_NODE_FAULTS = re.compile(
    r"no space left|quota exceeded|read-only file system|network is unreachable", re.IGNORECASE
)


def create(machine: Machine, sandbox: Sandbox, environment: dict[str, str]) -> None:
    machinetype, slot = machine.machinetype, machine.slot
    binds = container_binds(machinetype, sandbox)
    for source, _, writable in binds:
        # The guest may use accounts other than root. The directories above these keep the node's out.
        if source.is_relative_to(sandbox.root) or writable:
            source.chmod(0o1777 if writable else 0o755)
    with engine() as client:
        image = _obtain(client, (machinetype.root_image or "").removeprefix("docker://"), machine)
        sandbox.save_image(image)
        network = start_network(client, sandbox.entry, machine.hostname)
        shared: dict[str, Any] = {"network_mode": f"container:{network.id}"}
        if _is_podman(client):  # Docker shares the host name with the network, and refuses another.
            shared["hostname"] = machine.hostname
        client.containers.create(
            image.path,
            [machinetype.container_command],
            name=f"vacuum-{machine.uuid}",
            labels={LABEL: str(sandbox.entry.path)},
            user="0",
            environment=environment,
            mounts=[_mount(each) for each in binds],
            cpu_shares=_SHARES_PER_PROCESSOR * slot.processors,
            cpu_period=100_000,
            cpu_quota=100_000 * slot.processors,
            mem_limit=slot.memory_mb * 2**20,
            memswap_limit=slot.memory_mb * 2**20,
            pids_limit=_PROCESSES_PER_PROCESSOR * slot.processors,
            # A raw socket would bypass the firewall, and a device file would outlive the guest.
            cap_drop=["NET_RAW", "MKNOD"],
            security_opt=["label=disable"],  # SELinux would keep the guest from its mounts.
            init=True,
            healthcheck={"test": ["NONE"]},
            log_config=LogConfig(type="json-file", config={"max-size": "1g"}),
            **shared,
        )
        _evict(client, machine.settings.image_cache_gb)


def _mount(each: Bind) -> Mount:
    # Repositories that the node mounts later must appear in the guest.
    is_shared = each.source == Path("/cvmfs") and _propagates(each.source)
    return bind(each.source, each.target, writable=each.writable, propagation="rslave" if is_shared else None)


def _propagates(path: Path) -> bool:
    """Docker refuses to follow a mount that does not pass its changes on."""
    mounts = [
        line.partition(" - ")[0].split() for line in Path("/proc/self/mountinfo").read_text().splitlines()
    ]
    nearest = max(reversed([m for m in mounts if path.is_relative_to(m[4])]), key=lambda mount: len(mount[4]))
    return any(field.startswith(("shared:", "master:")) for field in nearest[6:])


def _obtain(client: docker.DockerClient, name: str, machine: Machine) -> Image:
    """The engine is the cache. Its copy serves while the registry is down."""
    repository, tag = parse_repository_tag(name)
    if "/" in repository:
        refuse_local(f"https://{repository}", machine.machinetype.vacuum_pipe_url)
    if pin := (machine.machinetype.root_image_sha256 or "").lower():
        repository, tag = parse_repository_tag(repository)[0], f"sha256:{pin}"
    is_pinned = (tag := tag or "latest").startswith("sha256:")
    reference = f"{repository}{'@' if is_pinned else ':'}{tag}"
    before = _find(client, reference)
    fault = None if is_pinned and before else _pull(client, repository, tag)
    if not (found := _find(client, reference)):
        kind = VacuumError if _NODE_FAULTS.search(fault or "") else ExperimentError
        raise kind(f"cannot pull {name}{' with the pinned SHA-256' if pin else ''}: {fault}")
    if is_account() and site.IMAGE_DIR.is_dir():
        _PULLED.mkdir(mode=0o700, exist_ok=True)
        if (mark := _PULLED / found["Id"]).exists() or found["Id"] != (before or {}).get("Id"):
            mark.touch()
    # The registry's digest is the one that fetches the same image again.
    digests = sorted(found.get("RepoDigests") or [], key=lambda digest: f"{repository}@" not in digest)
    digest = tag if is_pinned else next(iter(digests), found["Id"])
    return Image(found["Id"], digest.rpartition(":")[2])


def _evict(client: docker.DockerClient, gigabytes: float | None) -> None:
    """Only images that we pulled, least recently used first. The engine refuses to remove one in use."""
    if not (is_account() and _PULLED.is_dir()):
        return
    sizes = {image["Id"].rpartition(":")[2]: image["Size"] for image in client.api.images()}
    room = capacity(site.IMAGE_DIR, gigabytes)
    with contextlib.suppress(FileNotFoundError):  # Another machine is doing the same.
        for mark in sorted(_PULLED.iterdir(), key=lambda mark: -mark.stat().st_mtime):
            room -= sizes.get(mark.name.rpartition(":")[2], 0)
            if room < 0 and time.time() - mark.stat().st_mtime > _PULL_TO_CREATE_SECONDS:
                with contextlib.suppress(docker.errors.APIError):
                    client.api.remove_image(mark.name)
                    mark.unlink()


def _pull(client: docker.DockerClient, repository: str, tag: str) -> str | None:
    """The cause, if it fails. The account's registry credentials are not for experiments to use."""
    try:
        events = client.api.pull(repository, tag, stream=True, decode=True, auth_config={})
        return next((str(event["error"]) for event in events if "error" in event), None)
    except (docker.errors.APIError, docker.errors.InvalidRepository) as error:
        return explanation(error)


def _find(client: docker.DockerClient, reference: str) -> dict[str, Any] | None:
    try:
        return client.images.get(reference).attrs
    except docker.errors.APIError:
        return None


def _is_podman(client: docker.DockerClient) -> bool:
    return any("Podman" in component["Name"] for component in client.version().get("Components", []))
