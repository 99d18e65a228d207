"""Make a cluster's record and credentials. The reconciler does the rest."""

import os
import pwd
import random
import secrets
import struct
import time
from pathlib import Path

from vacuum import site
from vacuum.clusters import store
from vacuum.clusters.definition import Definition
from vacuum.clusters.middleware import middleware_named, with_packages
from vacuum.clusters.store import Cluster, Folder
from vacuum.environments.builder import resolve
from vacuum.errors import VacuumError
from vacuum.files import write_atomically
from vacuum.times import seconds_in

_NO_ID = 2**32 - 1


def create(definition: Definition) -> Folder:
    """It appears whole or not at all."""
    folder, middleware = Folder(site.CLUSTER_DIR / definition.name), middleware_named(definition.middleware)
    _refuse_taken(folder)
    request = with_packages(definition.request, middleware.PACKAGES)
    environment = resolve(request, site.CLUSTER_DIR / "_solutions", refresh=True)
    with store.locked():
        _refuse_taken(folder)
        expires = int(time.time()) + seconds_in(definition.lifetime)
        cluster = Cluster(definition, secrets.token_hex(3), _unused_port(), expires, environment)
        draft = Folder(site.CLUSTER_DIR / f".{definition.name}")
        for directory, mode in ((draft.path, 0o755), (draft.members, 0o755), (draft.private, 0o700)):
            directory.mkdir()
            directory.chmod(mode)
        credentials = middleware.credentials(cluster.type_name("pool"), definition.members)
        own = {"head": credentials.head, "worker": credentials.worker}
        if definition.flocking and credentials.flock:
            own["flock.token"] = credentials.flock
        for name, secret in own.items():
            write_atomically(draft.private / name, secret, durable=True)
        for member, secret in credentials.members.items():
            write_atomically(draft.members / member, secret, durable=True)
            _let_read(draft.members / member, member)
        draft.save(cluster)
        draft.path.rename(folder.path)
    return folder


def _refuse_taken(folder: Folder) -> None:
    if folder.path.exists():
        raise VacuumError(f"there is a cluster named {folder.name} already")


def _unused_port() -> int:
    """Not the lowest: that may be a deleted cluster's, whose last workers are still calling it."""
    unused = set(store.CLUSTER_PORTS)
    for folder in store.folders():
        try:
            unused.discard(folder.cluster().port)
        except VacuumError:
            continue
    if not unused:
        raise VacuumError(f"there are {len(store.CLUSTER_PORTS)} clusters already, which is the limit")
    return random.choice(sorted(unused))


def _let_read(path: Path, member: str) -> None:
    """`setfacl -m user:MEMBER:r`, which needs no root, as giving the file away would."""
    owner, user, group, mask, others = 0x01, 0x02, 0x04, 0x10, 0x20
    uid = pwd.getpwnam(member).pw_uid
    entries = [(owner, 6, _NO_ID), (user, 4, uid), (group, 0, _NO_ID), (mask, 4, _NO_ID), (others, 0, _NO_ID)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr(path, "system.posix_acl_access", acl)
    except OSError as error:
        raise VacuumError(f"{site.CLUSTER_DIR} needs a file system with ACLs: {error.strerror}") from error
