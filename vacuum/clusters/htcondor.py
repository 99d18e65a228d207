"""An HTCondor cluster: the head is a collector, a negotiator and a schedd. Its workers are glide-ins."""

import os
import secrets
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from vacuum.clusters.middleware import Client, Credentials
from vacuum.errors import VacuumError
from vacuum.files import write_atomically
from vacuum.glidein import condor
from vacuum.glidein.guest import Guest
from vacuum.outcome import Outcome

PACKAGES = ()
USAGE = "condor_submit, condor_q and condor_status use the cluster; condor_transfer_data fetches results."

_HEAD_CONFIG = Path(__file__).with_name("head.conf")


def credentials(cluster: str, members: Sequence[str]) -> Credentials:
    key = secrets.token_hex(32).encode()
    with tempfile.TemporaryDirectory() as name:
        (passwords := Path(name, "private/passwords.d")).mkdir(parents=True)
        write_atomically(passwords / "POOL", key)
        environment = os.environ | condor.write_config(Path(name), [], {"TRUST_DOMAIN": _domain(cluster)})

        def token(identity: str, *rights: str) -> bytes:
            command = [str(condor.program("condor_token_create")), "-identity", identity]
            command += [word for right in ("READ", *rights) for word in ("-authz", right)]
            result = subprocess.run(command, env=environment, capture_output=True, check=False)
            if result.returncode:
                raise VacuumError(f"cannot make a token: {result.stderr.decode(errors='replace').strip()}")
            return result.stdout

        return Credentials(
            head=key,
            worker=token("worker@machines", "ADVERTISE_STARTD"),
            members={member: token(f"{member}@members", "WRITE") for member in members},
            flock=token("flock@machines", "ADVERTISE_SCHEDD"),
        )


def lead(guest: Guest) -> Outcome:
    guest.keep_secret("passwords.d/POOL", guest.order.secret)
    knobs = {"TRUST_DOMAIN": _domain(guest.order.cluster), "SHARED_PORT_PORT": guest.order.listen[0]}
    environment = condor.write_config(guest.directory, [_HEAD_CONFIG], knobs)
    guest.start(condor.program("condor_master"), "-f", environment=environment)
    return guest.serve("the head's master", guest.directory / "log/MasterLog", stop_with=signal.SIGQUIT)


def connect(client: Client) -> dict[str, str]:
    (tokens := client.directory / "private/tokens.d").mkdir(parents=True)
    write_atomically(tokens / "member", client.secret)
    # The schedd is on another host, and cannot see the member's files.
    client.add_arguments("condor_submit", "-spool")
    knobs = {"COLLECTOR_HOST": client.address, "SCHEDD_HOST": "head@", "UID_DOMAIN": "members"}
    return condor.write_config(client.directory, [], knobs)


def _domain(cluster: str) -> str:
    """A token is offered only to a pool of its own trust domain."""
    return f"{cluster}.invalid"
