"""A cluster as two machine types, and the orders that their guests get."""

from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from vacuum.clusters.middleware import middleware_named
from vacuum.clusters.store import WORKER_PORTS, Cluster, Folder, Stage, Status
from vacuum.config.schema import MachineType, Settings
from vacuum.environments.request import Environment
from vacuum.files import write_atomically
from vacuum.glidein.order import Order, Role
from vacuum.glidein.settings import DISK_GB_PER_PROCESSOR
from vacuum.times import seconds_in

_SCHEDD_PORT = 9618
_PROOF_SECONDS = 15
_BACKOFF_SECONDS = 10
_SPARE_SECONDS = 600  # A machine stops a little before its deadline, and must not before the cluster's.
_SPARK_PORTS = 10


def machinetypes(
    folder: Folder, cluster: Cluster, status: Status, settings: Settings
) -> dict[str, MachineType]:
    """By part. Workers start only while the head answers."""
    definition = cluster.definition
    lifetime = seconds_in(definition.lifetime) + _SPARE_SECONDS
    worker_lifetime = min(lifetime, seconds_in(definition.worker_lifetime))
    shared: dict[str, Any] = {
        "machine_model": "glidein",
        "fizzle_seconds": _PROOF_SECONDS,
        "backoff_seconds": _BACKOFF_SECONDS,
        "min_wallclock_seconds": 60,
        "mb_per_processor": settings.mb_per_processor,
        "htcondor_accounting_group": definition.accounting_group or f"vacuum-cluster-{definition.name}",
    }
    head = MachineType(
        name=cluster.type_name("head"),
        user_data=str(folder.private / "head.json"),
        max_wallclock_seconds=lifetime,
        htcondor_memory=definition.head_memory_mb,
        disk_gb_per_processor=DISK_GB_PER_PROCESSOR,
        htcondor_max_machines=1,
        **shared,
    )
    disk_gb = definition.disk_gb / definition.cpus if definition.disk_gb else settings.disk_gb_per_processor
    worker = MachineType(
        name=cluster.type_name("worker"),
        # A new address makes it another type to the pressure script, which then reads the order again.
        user_data=str(folder.private / f"worker@{status.address}.json"),
        target_share=float(status.stage is Stage.RUNNING and definition.size > 0),
        max_wallclock_seconds=worker_lifetime,
        min_processors=definition.cpus,
        max_processors=definition.cpus,
        htcondor_memory=definition.memory_mb,
        disk_gb_per_processor=disk_gb or DISK_GB_PER_PROCESSOR,
        htcondor_max_machines=max(1, definition.size),
        htcondor_targets=definition.targets,
        htcondor_target_order=definition.target_order,
        **shared,
    )
    return {"head": head, "worker": worker}


def write_orders(folder: Folder, cluster: Cluster, status: Status, types: dict[str, MachineType]) -> None:
    for part, machinetype in types.items():
        if not (path := Path(machinetype.user_data or "")).exists():
            order = _order(cluster, part, status.address, (folder.private / part).read_bytes())
            write_atomically(path, order.encoded(), durable=True)


def _order(cluster: Cluster, part: str, address: str, secret: bytes) -> Order:
    definition = cluster.definition
    order = Order(
        role=cast(Role, f"{definition.middleware}-{part}"),
        address=address,
        secret=secret,
        environment=cluster.environment,
        isolated=definition.isolation,
        reach=((cluster.port, cluster.client_ports[-1]),),
        cluster=cluster.type_name("pool"),
        expires=cluster.expires,
    )
    if definition.flocking:
        order = replace(order, reach=(*order.reach, (_SCHEDD_PORT, _SCHEDD_PORT)))
    if part == "head":
        environment = (
            cluster.environment if middleware_named(definition.middleware).PACKAGES else Environment()
        )
        listen = (cluster.port, cluster.port + 1)
        return replace(order, listen=listen, members=definition.members, environment=environment)
    match definition.middleware:
        case "htcondor":
            # A schedd that flocks here may offer anyone's jobs.
            start = f'START = ($(START)) && stringListMember(TARGET.Owner, "{",".join(definition.members)}")'
            retire = seconds_in(definition.worker_lifetime) // 4
            return replace(order, condor_config=start.encode(), retire_seconds=retire)
        case "spark":
            return replace(
                order, listen_among=(_SPARK_PORTS, *WORKER_PORTS), reach=(*order.reach, WORKER_PORTS)
            )
    return order
