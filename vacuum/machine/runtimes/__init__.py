"""The ways to run a guest. Each is imported only when it is used."""

import pkgutil
from abc import ABC, abstractmethod

from vacuum.config.schema import VM_MODELS, Model, Settings
from vacuum.errors import VacuumError
from vacuum.machine.sandbox import Sandbox
from vacuum.machine.spec import Machine, Slot
from vacuum.machine.usage import Usage
from vacuum.outcome import Outcome
from vacuum.quarantine.entry import Entry

RUNTIMES = {
    **dict.fromkeys(VM_MODELS, "vm:VmRuntime"),
    "emulated-vm": "vm:EmulatedVm",
    "glidein": "glidein:GlideinRuntime",
    "process": "process:ProcessRuntime",
    "docker": "docker:DockerRuntime",
    "singularity": "apptainer:ApptainerRuntime",
}
"""The class for each `machine_model`."""


class Runtime(ABC):
    """Starts, watches and stops one guest. Features, heartbeat, deadline and outcome are the supervisor's."""

    usage_interval = 0.2
    """The time between readings of `usage`, as a fraction of the guest's age."""

    def __init__(self, machine: Machine, sandbox: Sandbox) -> None:
        self.machine = machine
        self.sandbox = sandbox
        self.locations = guest_locations(machine.machinetype.machine_model, sandbox)

    def environment(self) -> dict[str, str]:
        """$MACHINEFEATURES, $JOBFEATURES and $JOBOUTPUTS."""
        return {name.upper(): location for name, location in self.locations.items()}

    @classmethod
    @abstractmethod
    def probe(cls) -> None:
        """Raise VacuumError unless this node can run such guests."""

    @abstractmethod
    def prepare(self) -> None:
        """Check and set up what this guest needs. It may run in another process than the rest.

        `sandbox.user_data` is written by then. Here and in `start`, ExperimentError blames the experiment.
        """

    @abstractmethod
    def start(self) -> int:
        """Start the guest, and return a descriptor that becomes readable when it has ended."""

    @abstractmethod
    def ask_to_stop(self) -> None:
        """Ask the guest to shut down."""

    @abstractmethod
    def destroy(self) -> int:
        """End whatever is left of the guest, even of one that failed to start. Return its exit status."""

    @abstractmethod
    def usage(self) -> Usage:
        """The guest's CPU time so far and its memory, or zeros for what cannot be read any more.

        The supervisor asks now and then, just before `destroy` and after it, and keeps the largest figures.
        """

    def verdict(self) -> Outcome | None:
        """After `destroy`: why the guest ended, if the runtime knows better than the guest."""
        return None

    @classmethod
    def guest_slot(cls, slot: Slot) -> Slot:
        """What is left of the slot for the guest."""
        return slot

    @classmethod  # noqa: B027
    def reap(cls, entry: Entry) -> None:
        """Clean up after a guest whose supervisor is gone, and perhaps its sandbox too.

        Processes that had a file of the entry open for writing are already dead.
        """


def guest_locations(model: Model, sandbox: Sandbox) -> dict[str, str]:
    """Where a guest finds its features and outputs: the places that Vac used."""
    match model:
        case "process" | "glidein":
            features, outputs = str(sandbox.root), str(sandbox.entry.path)
        case "singularity":
            features = outputs = "/tmp"
        case "docker":
            features, outputs = "/etc", "/var/spool"
        case _:
            features = outputs = "http://169.254.169.253"
    parents = {"machinefeatures": features, "jobfeatures": features, "joboutputs": outputs}
    return {name: f"{parent}/{name}" for name, parent in parents.items()}


def can_run(model: Model, settings: Settings) -> str:
    """A ClassAd expression for the slots whose node has passed the model's probe."""
    advertised = "emulated-vm" if model in VM_MODELS and settings.allow_emulation else model
    return f'stringListMember("{advertised}", TARGET.VacuumModels)'


def runtime_class(model: str) -> type[Runtime]:
    if model not in RUNTIMES:
        raise VacuumError(f"this release cannot run machine_model {model}")
    found: type[Runtime] = pkgutil.resolve_name(f"{__name__}.{RUNTIMES[model]}")
    return found


def runtime_for(machine: Machine, sandbox: Sandbox) -> Runtime:
    return runtime_class(machine.machinetype.machine_model)(machine, sandbox)
