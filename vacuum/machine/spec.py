"""The records that a machine is made from."""

from msgspec import Struct

from vacuum.config.schema import VM_MODELS, MachineType, Settings
from vacuum.templates.fill import fill

SPEC_FILE = "machine.spec"


class Spec(Struct, frozen=True):
    """What the submit host sends. It holds keys, so it travels as an input file and never in an ad."""

    machinetype: MachineType
    settings: Settings
    template: bytes
    values: dict[str, bytes]
    tokens: dict[str, bytes] = {}
    root_key: str = ""


class Slot(Struct, frozen=True):
    """What the node gives the machine."""

    job_id: str
    processors: int
    memory_mb: int
    disk_bytes: int | None = None


class Machine(Struct, frozen=True):
    """A prepared machine. Its template and the template's values are not kept."""

    machinetype: MachineType
    settings: Settings
    slot: Slot
    uuid: str
    root_key: str = ""

    @property
    def scratch_bytes(self) -> int | None:
        """A VM's disks are not in its slot."""
        if self.machinetype.machine_model in VM_MODELS:
            return int(self.machinetype.vm_disk_gb_per_processor * self.slot.processors * 1e9)
        return self.slot.disk_bytes

    @property
    def hostname(self) -> str:
        return f"{self.machinetype.name}-{self.uuid[:8]}"


def user_data(spec: Spec, machine: Machine, locations: dict[str, str]) -> bytes:
    """The filled template. `locations` says where the guest finds its features and outputs."""
    texts = {"uuid": machine.uuid, "machine_hostname": machine.hostname}
    texts |= {f"{name}_url": location for name, location in locations.items()}
    return fill(spec.template, spec.values | {name: text.encode() for name, text in texts.items()})
