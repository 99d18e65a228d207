"""Check the node and set a machine up. The prepare hook does this, or else the supervisor."""

import os
import pwd
import uuid

import msgspec

from vacuum import site
from vacuum.errors import VacuumError
from vacuum.files import write_atomically
from vacuum.machine.runtimes import runtime_for
from vacuum.machine.sandbox import Sandbox
from vacuum.machine.spec import Machine, Slot, Spec, user_data


def prepare(sandbox: Sandbox, spec: Spec, slot: Slot) -> Machine:
    machine = new_machine(spec, slot)
    runtime = runtime_for(machine, sandbox)
    sandbox.create()
    runtime.prepare()
    write_atomically(sandbox.user_data, user_data(spec, machine, runtime.locations), mode=0o700)
    sandbox.save_machine(machine)
    return machine


def new_machine(spec: Spec, slot: Slot) -> Machine:
    machinetype = msgspec.structs.replace(spec.machinetype, user_data_options={})
    return Machine(machinetype, spec.settings, slot, str(uuid.uuid4()))


def prepare_job(sandbox: Sandbox) -> Machine:
    """Prepare from what HTCondor put in the job's directory."""
    try:
        spec = msgspec.msgpack.decode(sandbox.spec.read_bytes(), type=Spec)
    except msgspec.DecodeError as error:
        raise VacuumError(
            f"this node cannot read the machine's spec; is its vacuum older? {error}"
        ) from error
    sandbox.spec.unlink()
    # Other jobs share a slot user or `nobody`, and could read this machine's keys.
    if (account := pwd.getpwuid(os.getuid()).pw_name) != site.ACCOUNT:
        raise VacuumError(f"the job runs as {account}, not as {site.ACCOUNT}; see STARTER_ALLOW_RUNAS_OWNER")
    return prepare(sandbox, spec, _slot_from_ads(sandbox))


def _slot_from_ads(sandbox: Sandbox) -> Slot:
    import classad2  # 20 MB, which a supervisor whose machine is already prepared never needs.

    job, slot = (
        classad2.parseOne((sandbox.job_directory / name).read_text()) for name in (".job.ad", ".machine.ad")
    )
    return Slot(job["GlobalJobId"], slot.eval("Cpus"), slot.eval("Memory"), slot.eval("Disk") * 1024)
