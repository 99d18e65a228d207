"""Files through a collection's HTTPS server, which needs no collection at the site and makes no task."""

import posixpath
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from transfer_plugins import listing
from transfer_plugins.engine import Run
from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.globus.collection import Collection
from transfer_plugins.listing import Entry
from transfer_plugins.urls import Request, encoded
from transfer_plugins.web import Web


class _Server:
    def __init__(self, collection: Collection, run: Run) -> None:
        self._collection, self._run, self._web = collection, run, Web(run)
        about = collection.service.call(lambda client: client.get_endpoint(collection.id))
        if not about.get("https_server"):
            message = (
                "the collection offers no HTTPS, and no collection of the site covers the job's directory"
            )
            raise TransferError(Cause.PARAMETER, message)
        self._base = about["https_server"].rstrip("/")
        self._host = urlsplit(self._base).netloc
        self._is_mapped = about.get("entity_type") == "GCSv5_mapped_collection" and not about.get(
            "high_assurance"
        )

    def get(self, entry: Entry, local: Path) -> None:
        url = self._base + encoded(entry.path)
        self._run.retry(self._host, lambda _: self._web.download(url, local, self._headers(), entry.size))

    def put(self, local: Path, path: str) -> int:
        url = self._base + encoded(path)
        return self._run.retry(self._host, lambda _: self._web.send("PUT", url, self._headers(), local))

    def _headers(self) -> dict[str, str]:
        token = self._collection.service.https_header(self._collection.id, needs_data_access=self._is_mapped)
        # Without the second header, a bad token leads to a login page and not to an error.
        return {"Authorization": token, "X-Requested-With": "XMLHttpRequest"}


def download(collection: Collection, entries: Mapping[Request, Entry], run: Run) -> None:
    def move(request: Request) -> int:
        listing.explore(entries[request], collection.children)
        return listing.copy(entries[request], request.local, server.get, run)

    if entries:
        server = _Server(collection, run)
        run.each(lambda request: run.settle(request, move), entries)


def upload(collection: Collection, paths: Mapping[Request, str], run: Run) -> None:
    def move(request: Request) -> int:
        return server.put(request.local, paths[request])

    server = _Server(collection, run)
    for directory in sorted({posixpath.dirname(path) for path in paths.values()}):
        collection.make_directory(directory)
    run.each(lambda request: run.settle(request, move), paths)
