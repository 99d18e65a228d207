"""URLs: their parts, where they may lead, and what may be shown of them.

HTCondor appends file names to `output_destination` as they are, and names a download after the URL's last
part as it is. So a path is literal text: `%`, `#` and spaces stand for themselves.
"""

import ipaddress
import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

from transfer_plugins.failures import Cause, TransferError

_URL = re.compile(r"(?:([\w.-]+)\+)?([A-Za-z][A-Za-z0-9]*)://(.*)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Request:
    """One file or directory to move. Both names are kept as HTCondor spelt them."""

    url: str
    local_name: str
    upload: bool = False

    @property
    def local(self) -> Path:
        return Path(self.local_name)

    @property
    def scheme(self) -> str:
        return self._parts[2].lower()

    @property
    def credential(self) -> str | None:
        """The name in the credential directory that `service.handle+scheme://` selects."""
        return self._parts[1] and self._parts[1].replace(".", "_")

    @property
    def rest(self) -> str:
        return self._parts[3]

    @property
    def _parts(self) -> re.Match[str]:
        if not (parts := _URL.fullmatch(self.url)):
            raise TransferError(Cause.PARAMETER, "this is not a URL")
        return parts


def is_url(text: str) -> bool:
    return bool(_URL.fullmatch(text))


def split_server(rest: str) -> tuple[str, str]:
    """`HOST[:PORT]/path` as the server and a clean absolute path."""
    server, _, path = rest.partition("/")
    found = re.fullmatch(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::([0-9]{1,5}))?", server, re.ASCII)
    if not found or not 0 < int(found[1] or 1) < 2**16:
        raise TransferError(Cause.PARAMETER, "the URL needs HOST or HOST:PORT before its path")
    return server, clean_path(path)


def clean_path(path: str) -> str:
    names = [name for name in path.split("/") if name not in ("", ".")]
    if ".." in names or "\0" in path:
        raise TransferError(Cause.PARAMETER, "the URL's path may not contain ..")
    return "/" + "/".join(names)


def encoded(path: str) -> str:
    return quote(os.fsencode(path))


def is_web_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def without_secrets(name: str) -> str:
    """For a message or a record: a URL's login, query or fragment may be a credential. A path stays."""
    if not (parts := _URL.fullmatch(name)) or parts[2].lower() == "docker":  # There, @ starts a digest.
        return name
    scheme, rest = parts[2].lower(), parts[3]
    # Parrot's URLs name a protocol before the server.
    rest = re.sub(r"\A(\w+/)?[^/?]*@" if scheme == "parrot" else r"\A()[^/?]*@", r"\1", rest)
    return name[: parts.start(3)] + re.split("[?#]" if scheme in ("http", "https") else "[?]", rest)[0]


def redirect_fault(source: str, target: str) -> str | None:
    """Why a redirect must not be followed."""
    if not target.startswith(("https:",) if source.startswith("https:") else ("http:", "https:")):
        return "it redirects to another or a less secure protocol"
    if is_local(target) and not is_local(source):
        return "it redirects to an address on this host"
    return None


def is_local(url: str) -> bool:
    """Whether the URL leads to this host's loopback or link, where cloud metadata lives."""
    try:
        found = socket.getaddrinfo(urlsplit(url).hostname, None, type=socket.SOCK_STREAM)
    except OSError, ValueError:
        return False  # The request will fail too, or a proxy will resolve the name.
    addresses = [ipaddress.ip_address(address[0]) for *_, address in found]
    return any(
        address.is_loopback or address.is_link_local or address.is_unspecified for address in addresses
    )
