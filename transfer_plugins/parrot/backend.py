"""Send each of Parrot's services to the code that speaks its protocol."""

import contextlib
import posixpath
import re
from collections.abc import Sequence

from transfer_plugins.drafts import drafted
from transfer_plugins.engine import Run
from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.listing import lineage
from transfer_plugins.parrot import cvmfs
from transfer_plugins.parrot.chirp import Chirp
from transfer_plugins.parrot.grow import Grow
from transfer_plugins.tokens import read_token
from transfer_plugins.urls import Request, encoded, split_server
from transfer_plugins.web import Web


def move_all(requests: Sequence[Request], run: Run) -> None:
    web = Web(run)
    with contextlib.closing(Grow(run, web)) as grow, contextlib.closing(Chirp(run)) as chirp:

        def move(request: Request) -> int:
            service, _, rest = request.rest.partition("/")
            match service.lower(), request.upload:
                case ("http" | "https") as scheme, _:
                    return _move_by_http(request, scheme, rest, web, run)
                case "chirp", True:
                    return chirp.upload(*split_server(rest), request.local)
                case "chirp", False:
                    return chirp.download(*split_server(rest), request.local)
                case "grow", False:
                    return grow.download(*split_server(rest), request.local)
                case "cvmfs", False:
                    return cvmfs.download(*split_server(rest), request.local, run)
                case "grow" | "cvmfs", True:
                    raise TransferError(Cause.PARAMETER, f"{service} is read-only")
            raise TransferError(Cause.PARAMETER, "the service must be http, https, grow, chirp or cvmfs")

        run.each(lambda request: run.settle(request, move), requests)


def _move_by_http(request: Request, scheme: str, rest: str, web: Web, run: Run) -> int:
    # A ? starts a query, such as a signature, unless it is part of the name of the file that goes up.
    is_name = request.upload and rest.endswith(f"/{request.local.name}")
    if is_name and re.search(r"\?[^/]*=", rest.removesuffix(request.local.name)):
        raise TransferError(
            Cause.PARAMETER, "a file's name cannot follow a query; give each file its own URL"
        )
    rest, mark, query = (rest, "", "") if is_name else rest.partition("?")
    server, path = split_server(rest)
    origin = f"{scheme}://{server}"
    url = origin + encoded(path) + mark + query
    if rest.endswith("/") or path == "/":
        raise TransferError(
            Cause.PARAMETER, "HTTP cannot list a directory; publish it and use parrot://grow/"
        )
    if request.credential and scheme != "https":
        raise TransferError(Cause.PARAMETER, "a token is sent only to parrot://https/")

    def headers() -> dict[str, str]:
        name = request.credential
        return {"Authorization": f"Bearer {read_token(name, run)}"} if name else {}

    def upload(_: object) -> int:
        try:
            return web.send("PUT", url, headers(), request.local)
        except TransferError as error:
            if error.code != 409:
                raise
        # That is how a WebDAV server says that a directory is missing.
        for directory in lineage(posixpath.dirname(path)):
            with contextlib.suppress(TransferError):
                web.send("MKCOL", f"{origin}{encoded(directory)}/", headers())
        return web.send("PUT", url, headers(), request.local)

    if request.upload:
        return run.retry(server, upload)
    try:
        with drafted(request.local) as draft:
            return run.retry(server, lambda _: web.download(url, draft, headers()))
    except TransferError as error:
        if error.cause is Cause.MISSING and re.search("%[0-9A-Fa-f]{2}", path):
            error.args = (f"{error}; a path is literal, so write a space and not %20",)
        raise
