"""The unprivileged account that owns and runs machines."""

import os
import pwd

from vacuum import site
from vacuum.errors import VacuumError


def find_account() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(site.ACCOUNT)
    except KeyError:
        advice = f"useradd --system --shell /usr/sbin/nologin {site.ACCOUNT}"
        raise VacuumError(f"there is no account named {site.ACCOUNT}; create it with `{advice}`") from None


def drop_root() -> None:
    """For a guest started by hand: one that runs as root could change the host, even from a container."""
    if os.getuid() == 0:
        try:
            become(find_account())
        except VacuumError:
            become(pwd.getpwnam("nobody"))


def become(account: pwd.struct_passwd) -> None:
    """Give root up for good."""
    if os.getuid() == account.pw_uid:
        return
    if os.getuid() != 0:
        raise VacuumError(f"run this as {account.pw_name} or as root")
    os.initgroups(account.pw_name, account.pw_gid)
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
    os.environ |= {"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name}
    for session in ("CONDOR_INHERIT", "CONDOR_PRIVATE_INHERIT"):
        os.environ.pop(session, None)
