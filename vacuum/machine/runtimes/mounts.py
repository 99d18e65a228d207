"""What Vac mounts in a container."""

from pathlib import Path
from typing import NamedTuple

from vacuum.config.schema import MachineType
from vacuum.errors import VacuumError
from vacuum.machine.runtimes import guest_locations
from vacuum.machine.sandbox import Sandbox
from vacuum.transfers.trees import trees_of


class Bind(NamedTuple):
    source: Path
    target: str
    writable: bool = False


def container_binds(machinetype: MachineType, sandbox: Sandbox) -> list[Bind]:
    """Also makes the directories for `tmp_binds`, and has the automounter mount the repositories."""
    places = guest_locations(machinetype.machine_model, sandbox)
    binds = [
        Bind(sandbox.user_data, "/user_data"),
        Bind(sandbox.machinefeatures, places["machinefeatures"]),
        Bind(sandbox.jobfeatures, places["jobfeatures"]),
        Bind(sandbox.joboutputs, places["joboutputs"], writable=True),
    ]
    require_cvmfs(machinetype)
    if machinetype.cvmfs_repositories:
        binds.append(Bind(Path("/cvmfs"), "/cvmfs"))
    for number, target in enumerate(dict.fromkeys(machinetype.tmp_binds)):
        (source := sandbox.scratch / f"bind{number}").mkdir(exist_ok=True)
        binds.append(Bind(source, target, writable=True))
    return binds + [Bind(on_node, path) for on_node, path, _ in trees_of(machinetype, sandbox)]


def require_cvmfs(machinetype: MachineType) -> None:
    for repository in machinetype.cvmfs_repositories:
        if not Path("/cvmfs", repository).is_dir():
            raise VacuumError(f"/cvmfs/{repository} is not mounted")
