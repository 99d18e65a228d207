"""Real container engines and a real registry, inside the testbed."""

import contextlib
import os
import pwd
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import docker

from tests.support.commands import run, wait_for
from vacuum.testbed.pool import EXPERIMENT_ADDRESS

REGISTRY = f"{EXPERIMENT_ADDRESS}:5000"
CGROUPS = Path("/sys/fs/cgroup")


def client(socket):
    return docker.DockerClient(f"unix://{socket}")


@contextlib.contextmanager
def daemon(command, is_up, **options):
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log, **options) as child,
    ):
        try:
            wait_for(lambda: child.poll() is not None or is_up())
            assert child.poll() is None, os.pread(log.fileno(), 10**6, 0).decode()[-3000:]
            yield
        finally:
            child.terminate()


@contextlib.contextmanager
def cgroups():
    """Mounts the kernel's hierarchies, and gives the engine a group inside this process's own in each."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    hierarchies = {controllers: own for _, controllers, own in lines if controllers}
    name, groups = f"vacuum-test-{os.urandom(4).hex()}", []
    if hierarchies:
        run("mount", "-t", "tmpfs", "cgroup", CGROUPS)
    else:
        run("mount", "-t", "cgroup2", "cgroup", CGROUPS)
        groups.append(CGROUPS / name)
    for controllers, own in hierarchies.items():
        (top := CGROUPS / controllers.removeprefix("name=")).mkdir()
        run("mount", "-t", "cgroup", "-o", controllers, "cgroup", top)
        groups.append(top / own.lstrip("/") / name)
    try:
        # With version 1, a relative parent is inside the engine's own group.
        yield name if hierarchies else f"/{name}"
    finally:
        # A run that was killed leaves its groups, so those go too. The kernel keeps any that is in use.
        for group in groups:
            for directory in sorted(group.parent.glob("vacuum-test-*/**/"), reverse=True):
                if group in (directory, *directory.parents) or time.time() - directory.stat().st_mtime > 3600:
                    with contextlib.suppress(OSError):
                        directory.rmdir()
        run("umount", "--recursive", "--lazy", CGROUPS)


@contextlib.contextmanager
def dockerd():
    socket = Path("/run/docker.sock")
    run("usermod", "--append", "--groups", "docker", "vacuum")
    with cgroups() as parent:
        command = ["dockerd", "--iptables=false", "--ip6tables=false", "--group=docker"]
        command += ["--data-root=/run/docker-data", f"--cgroup-parent={parent}"]
        with daemon([*command, f"--insecure-registry={REGISTRY}"], lambda: _answers(socket)):
            yield socket


@contextlib.contextmanager
def podman():
    """Rootless, at the place where the account's systemd unit would listen."""
    home = Path(f"/run/user/{pwd.getpwnam('vacuum').pw_uid}")
    socket = home / "podman/podman.sock"
    socket.parent.mkdir(parents=True, exist_ok=True)
    run("chown", "-R", "vacuum:", home)
    run("usermod", "--add-subuids", "500000-565535", "--add-subgids", "500000-565535", "vacuum")
    Path("/etc/containers/registries.conf.d/test.conf").write_text(
        f'[[registry]]\nlocation = "{REGISTRY}"\ninsecure = true\n'
    )
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "XDG_RUNTIME_DIR": str(home)}
    account = {"user": "vacuum", "group": "vacuum", "extra_groups": [], "cwd": "/", "env": environment}
    command = ["podman", "--runtime=runc", "--cgroup-manager=cgroupfs", "system", "service", "--time=0"]
    try:
        with cgroups(), daemon([*command, f"unix://{socket}"], lambda: _answers(socket), **account):
            yield socket
    finally:
        subprocess.run(["podman", "--runtime=runc", "system", "migrate"], check=False, **account)
        shutil.rmtree(home, ignore_errors=True)


@contextlib.contextmanager
def registry():
    with tempfile.TemporaryDirectory() as directory:
        storage = f"storage: {{filesystem: {{rootdirectory: {directory}}}}}"
        (config := Path(directory, "config.yml")).write_text(
            f"version: 0.1\n{storage}\nhttp: {{addr: '{REGISTRY}'}}"
        )
        environment = os.environ | {"OTEL_TRACES_EXPORTER": "none"}
        with daemon(["docker-registry", "serve", config], _registry_listens, env=environment):
            yield


def publish(socket, directory, repository):
    """Put a directory in the registry as an image, and leave no copy in the engine."""
    engine, name = client(socket), f"{REGISTRY}/{repository}"
    engine.api.import_image_from_data(run("tar", "-cC", directory, ".", text=False).stdout, name, "latest")
    engine.images.push(name, "latest")
    engine.images.remove(name)
    return f"docker://{name}"


def _answers(socket):
    with contextlib.suppress(docker.errors.DockerException):
        return client(socket).ping()


def _registry_listens():
    return run("ss", "-Hltn", "src", REGISTRY).stdout
