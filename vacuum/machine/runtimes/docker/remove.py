"""What follows a container's end: its console, its files, and its removal."""

import contextlib
from pathlib import Path

import docker.errors

from vacuum.machine.runtimes.docker.helper import (
    LABEL,
    containers,
    engine,
    is_guest,
    remove_containers,
    take_back,
)
from vacuum.machine.runtimes.docker.wire import find_socket
from vacuum.quarantine.entry import Entry


def remove(entry: Entry) -> None:
    record = entry.record()
    if not (find_socket() or (record and record.started)):
        return
    with engine() as client:
        for guest in filter(is_guest, containers(client, entry)):
            with contextlib.suppress(docker.errors.APIError):  # It has ended already.
                client.api.kill(guest["Id"])
            if record and record.started:
                # A full disk must not keep the container.
                with contextlib.suppress(OSError), entry.console.open("wb") as console:
                    console.writelines(client.api.logs(guest["Id"], stream=True, follow=False))
                scratch = Path(record.job_directory, "machine", "scratch")
                take_back(client, entry, [scratch] if scratch.is_dir() else [])
        remove_containers(client, entry)


def remove_strays() -> list[str]:
    """Remove the containers that no living machine has, even if their entry is gone. Return the entries."""
    with engine() as client:
        entries = [Entry(Path(path)) for path in {found["Labels"][LABEL] for found in containers(client)}]
        strays = [entry for entry in entries if not entry.is_alive() and not _awaits_closing(entry)]
        for entry in strays:
            remove_containers(client, entry)
    return [str(entry.path) for entry in strays]


def _awaits_closing(entry: Entry) -> bool:
    """Its supervisor may have died in the middle of this sweep. The next one saves its console first."""
    record = entry.record()
    return bool(record and not record.ended)
