"""Check the node and set a machine up. The prepare hook does this, or else the supervisor."""

import hashlib
import os
import pwd
import time
import uuid

import msgspec
lazy import classad2

from transfer_plugins.urls import without_secrets
from vacuum import site
from vacuum.errors import VacuumError
from vacuum.files import write_atomically
from vacuum.machine.features import write_tokens
from vacuum.machine.runtimes import runtime_class, runtime_for
from vacuum.machine.sandbox import Sandbox
from vacuum.machine.spec import Machine, Slot, Spec, user_data
from vacuum.quarantine.entry import Record
from vacuum.transfers.trees import prepare_trees


def prepare(sandbox: Sandbox, spec: Spec, slot: Slot) -> Machine:
    machine = new_machine(spec, runtime_class(spec.machinetype.machine_model).guest_slot(slot))
    sandbox.create(machine.uuid)
    sandbox.entry.occupy()
    sandbox.entry.save(_record(sandbox, machine, spec.template))
    runtime = runtime_for(machine, sandbox)
    write_atomically(sandbox.user_data, user_data(spec, machine, runtime.locations), mode=0o700)
    write_tokens(sandbox, spec.tokens)
    prepare_trees(machine.machinetype, sandbox)
    runtime.prepare()
    sandbox.save_machine(machine)
    return machine


def new_machine(spec: Spec, slot: Slot) -> Machine:
    machinetype = msgspec.structs.replace(spec.machinetype, user_data_options={})
    return Machine(machinetype, spec.settings, slot, str(uuid.uuid4()), spec.root_key)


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
    slot = _slot_from_ads(sandbox)
    processors = min(slot.processors, spec.machinetype.max_processors)  # A static slot may have more.
    return prepare(sandbox, spec, msgspec.structs.replace(slot, processors=processors))


def _record(sandbox: Sandbox, machine: Machine, template: bytes) -> Record:
    """The hash is of the template as the experiment published it, before any key was filled in."""
    machinetype = machine.machinetype
    return Record(
        uuid=machine.uuid,
        job_id=machine.slot.job_id,
        machinetype=machinetype.name,
        machine_model=machinetype.machine_model,
        template_hash=f"sha256:{hashlib.sha256(template).hexdigest()}",
        image=without_secrets(machinetype.root_image or ""),
        job_directory=str(sandbox.job_directory),
        created=time.time(),
        keep_days=machinetype.machines_dir_days,
        quarantine_gb=machine.settings.quarantine_gb,
    )


def _slot_from_ads(sandbox: Sandbox) -> Slot:
    job, slot = (
        classad2.parseOne((sandbox.job_directory / name).read_text()) for name in (".job.ad", ".machine.ad")
    )
    return Slot(job["GlobalJobId"], slot.eval("Cpus"), slot.eval("Memory"), slot.eval("Disk") * 1024)
