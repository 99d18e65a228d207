"""A view of the node that has its software and nothing of other machines or of the site's secrets."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import vacuum
from vacuum import site
from vacuum.machine.runtimes.isolation import resolver_config
from vacuum.machine.sandbox import Sandbox
from vacuum.programs import find_program

_SOFTWARE = "usr opt bin sbin lib lib32 lib64 cvmfs sys".split()

# Not all of /etc: on a host that is also the submit host, this account can read experiments' keys there.
_ETC = """alternatives apptainer bash.bashrc crypto-policies fonts gai.conf grid-security/certificates hosts
    java* ld.so.* localtime mime.types os-release perl pki/ca-trust pki/java pki/tls/cert.pem pki/tls/certs
    pki/tls/openssl.* protocols python3* R redhat-release services ssl/cert.pem ssl/certs
    ssl/openssl.cnf""".split()


def confined(sandbox: Sandbox, software: Iterable[Path], members: Sequence[str] = ()) -> list[str]:
    """The start of a command that can write only to the machine's scratch directory and outputs."""
    program = find_program("bwrap", "bubblewrap")
    words: list[str | Path] = [program, "--unshare-pid", "--proc", "/proc", "--dev", "/dev"]
    for name in ("tmp", "var/tmp"):
        (sandbox.scratch / name).mkdir(parents=True, exist_ok=True)
        words += ["--bind", sandbox.scratch / name, f"/{name}"]
    ours = {Path(sys.prefix), Path(sys.base_prefix), Path(vacuum.__file__).parents[1]}
    for path in (
        *(Path("/", name) for name in _SOFTWARE),
        *(path for pattern in _ETC for path in Path("/etc").glob(pattern)),
        *sorted(path for path in ours if path.parts[1] not in _SOFTWARE),
        *software,
        sandbox.machinefeatures,
        sandbox.jobfeatures,
    ):
        if path.is_symlink() and path.parent == Path("/") and path.resolve().is_relative_to("/usr"):
            words += ["--symlink", path.readlink(), path]
        else:
            words += ["--ro-bind-try", path, path]
    for name, content in _own_etc(sandbox, members).items():
        (sandbox.root / name).write_text(content)
        words += ["--ro-bind", sandbox.root / name, f"/etc/{name}"]
    for path in (sandbox.scratch, sandbox.joboutputs):
        words += ["--bind", path, path]
    return [*map(str, words), "--dev-bind-try", "/dev/fuse", "/dev/fuse", "--"]


def _own_etc(sandbox: Sandbox, members: Sequence[str]) -> dict[str, str]:
    """A cluster's schedd takes jobs only from owners that it finds among the accounts."""
    account = f"x:{os.getuid()}:{os.getgid()}::{sandbox.scratch}:/bin/sh"
    accounts = "".join(f"{name}:{account}\n" for name in (site.ACCOUNT, *members))
    return {
        "passwd": f"root:x:0:0::/root:/bin/sh\n{accounts}",
        "group": f"root:x:0:\n{site.ACCOUNT}:x:{os.getgid()}:\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
        "resolv.conf": resolver_config(),
    }
