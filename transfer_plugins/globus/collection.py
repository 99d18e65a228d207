"""A remote Globus collection: finding it, and looking at its files."""

import contextlib
import functools
import posixpath
import re
import stat
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Self

from transfer_plugins import listing
from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.globus.service import Service
from transfer_plugins.listing import Entry
from transfer_plugins.urls import Request

UUID = r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"

_PAGE = 5000
_MOST_STATS = 5  # For more of a directory's files than this, one listing is cheaper.


class Collection:
    def __init__(self, service: Service, identifier: str) -> None:
        self.service, self.id = service, identifier.lower()

    @classmethod
    def named(cls, service: Service, owner: str, name: str) -> Self:
        """Anyone can give a collection any name, so only one that belongs to `owner` will do."""
        if re.fullmatch(UUID, name):
            return cls(service, name)
        found = service.call(lambda client: list(client.paginated.endpoint_search(name).items()))
        identifiers = {
            endpoint["id"]
            for endpoint in found
            if endpoint.get("canonical_name") == f"{owner}#{name}"
            or (
                endpoint["display_name"] == name
                and endpoint["owner_string"] in (owner, f"{owner}@globusid.org")
            )
        }
        if len(identifiers) != 1:
            message = f"{owner} has {len(identifiers) or 'no'} collections named {name}; use globus://ID/path"
            raise TransferError(Cause.MISSING, message)
        return cls(service, identifiers.pop())

    def look_up(self, paths: Mapping[Request, str]) -> dict[Request, Entry]:
        """The entries of those requests that exist. The others get their failures."""
        by_parent = defaultdict(list)
        for request, path in paths.items():
            by_parent[posixpath.dirname(path)].append(request)
        entries = {}
        for parent, requests in by_parent.items():
            siblings = None
            if len(requests) > _MOST_STATS:
                with contextlib.suppress(TransferError):  # Files may be readable in a directory that is not.
                    siblings = self.children(Entry(parent, stat.S_IFDIR))
            for request in requests:
                path = paths[request]
                try:
                    if siblings is None or path == "/":
                        entries[request] = self._stat(path)
                    elif entry := siblings.get(posixpath.basename(path)):
                        entries[request] = entry
                    else:
                        raise TransferError(Cause.MISSING, "no such file in the collection")
                except TransferError as error:
                    if error.cause is Cause.UNAUTHENTICATED:
                        raise
                    self.service.run.fail([request], error)
        return entries

    def children(self, directory: Entry) -> dict[str, Entry]:
        children = {}
        for offset in range(0, listing.MOST_ENTRIES + 1, _PAGE):
            page = self.service.call(functools.partial(self._page, directory.path, offset))
            for file in page:
                if file["type"] in ("file", "dir"):
                    children[file["name"]] = _entry(listing.child_path(directory, file["name"]), file)
            if len(page) < _PAGE:
                break
        return children

    def make_directory(self, path: str) -> None:
        """Make it and its parents if possible. If it is still missing then, the upload says why."""
        for may_lack_parent in (True, False):
            try:
                if path != "/":
                    self.service.call(lambda client: client.operation_mkdir(self.id, path))
            except TransferError as error:
                if error.cause is Cause.MISSING and may_lack_parent:
                    self.make_directory(posixpath.dirname(path))
                    continue
                if error.cause not in (Cause.MISSING, Cause.REFUSED, Cause.FORBIDDEN):
                    raise
            return

    def _stat(self, path: str) -> Entry:
        file = self.service.call(lambda client: client.operation_stat(self.id, path)).data
        if file["type"] not in ("file", "dir"):
            raise TransferError(Cause.MISSING, f"it is not a file or a directory, but a {file['type']}")
        return _entry(path, file)

    def _page(self, path: str, offset: int, client: Any) -> list[dict[str, Any]]:
        return list(client.operation_ls(self.id, path, show_hidden=True, limit=_PAGE, offset=offset))


def _entry(path: str, file: Mapping[str, Any]) -> Entry:
    is_directory, modified = file["type"] == "dir", file.get("last_modified")
    return Entry(
        path,
        (stat.S_IFDIR if is_directory else stat.S_IFREG) | int(file.get("permissions") or "644", 8) & 0o777,
        file["size"],
        int(datetime.fromisoformat(modified).timestamp()) if modified else None,
        children={} if is_directory else None,
    )
