"""Move each cluster towards what is wanted of it. The pressure script calls this before each cycle.

Nothing is kept in memory, so it carries on after a restart from the clusters' records and the queue.
"""

import logging
import re
import socket
import time
from urllib.parse import urlsplit

from msgspec.structs import replace

from vacuum.clusters.machinetypes import machinetypes, write_orders
from vacuum.clusters.store import Cluster, Folder, Stage, Status, folders
from vacuum.config.load import Config
from vacuum.config.schema import MachineType, Settings
from vacuum.errors import VacuumError
from vacuum.pressure.machines import Phase, QueuedMachine
from vacuum.pressure.schedd import Queue

_ANSWER_SECONDS = 0.3

log = logging.getLogger(__name__)


def with_clusters(config: Config, faults: set[str]) -> Config:
    """The config with the clusters' machine types added. One cluster's fault is noted, and stays its own."""
    types = dict(config.machinetypes)
    for folder in folders():
        try:
            types |= {each.name: each for each in _reconcile(folder, config.settings)}
        except (VacuumError, OSError) as error:
            faults.add(f"cluster {folder.name}: {error}")
    return replace(config, machinetypes=types)


def surplus(
    cluster: Cluster, head: QueuedMachine | None, workers: list[QueuedMachine]
) -> list[QueuedMachine]:
    """Workers of a head that is gone, and the youngest of those beyond the cluster's size."""
    if head is None:
        return workers
    own = [worker for worker in workers if (worker.started or 0) >= (head.started or 0)]
    own.sort(key=lambda worker: worker.started or 0)
    kept = {worker.id for worker in own[: cluster.definition.size]}
    return [worker for worker in workers if worker.id not in kept]


def _reconcile(folder: Folder, settings: Settings) -> list[MachineType]:
    queue = Queue()
    if folder.deletion.exists() or time.time() >= (cluster := folder.cluster()).expires:
        _advance(folder, Status(Stage.ENDING))
        if not queue.purge(folder.type_pattern, "its cluster has ended"):
            folder.remove()
            log.info("cluster %s: gone", folder.name)
        return []

    head = next(iter(_running(queue, cluster.type_name("head"))), None)
    status = folder.status()
    if head is None:
        status = Status(Stage.WAITING)
    elif (status.stage, status.head_job) != (Stage.RUNNING, head.id):
        address = _address(queue, head, cluster.port)
        status = Status(Stage.RUNNING if _answers(address) else Stage.STARTING, head.id, address)
    _advance(folder, status)
    unwanted = surplus(cluster, head, _running(queue, cluster.type_name("worker")))
    queue.dismiss([worker.id for worker in unwanted], "its cluster does not need it")
    types = machinetypes(folder, cluster, status, settings)
    write_orders(folder, cluster, status, types)
    return list(types.values())


def _advance(folder: Folder, status: Status) -> None:
    if status != (before := folder.status()):
        folder.save_status(status)
        if status.stage != before.stage:
            log.info("cluster %s: %s", folder.name, status.stage)


def _running(queue: Queue, machinetype: str) -> list[QueuedMachine]:
    return [machine for machine in queue.machines(machinetype) if machine.phase is Phase.RUNNING]


def _address(queue: Queue, head: QueuedMachine, port: int) -> str:
    """By number where HTCondor gives one, since on the node itself its name may stand for loopback."""
    job = queue.copy_of(head.id) or {}
    number = re.match(r"<([0-9.]+|\[[0-9a-f:]+\]):", job.get("StartdIpAddr", ""))
    return f"{number[1] if number else head.node}:{port}"


def _answers(address: str) -> bool:
    """The node accepts a connection on the guest's behalf, and drops it if the guest is not listening."""
    parts = urlsplit(f"//{address}")
    try:
        connection = socket.create_connection((parts.hostname, parts.port or 0), _ANSWER_SECONDS)
    except OSError:
        return False
    with connection:
        try:
            return bool(connection.recv(1))
        except OSError as error:
            return isinstance(error, TimeoutError)
