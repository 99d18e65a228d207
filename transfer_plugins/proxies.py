"""A list of proxies, written as for Parrot: `http://a:3128;http://b:3128;DIRECT`."""

import re
import time
from urllib.parse import urlsplit
lazy from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.settings import Settings

DIRECT = "DIRECT"
_PROXY = re.compile(r"(?:http://)?((?:[^/@]+@)?(?:[\w.-]+|\[[0-9a-f:]+\])(?::[0-9]{1,5})?)/?", re.IGNORECASE)
_SHUN_SECONDS = 300


class Proxies:
    """From the plugin's own setting, or else from the usual variables, with their exceptions in NO_PROXY."""

    def __init__(self, settings: Settings) -> None:
        def usual(name: str) -> str:
            return settings.environment.get(f"{name}_PROXY") or settings.environment.get(
                f"{name.lower()}_proxy", ""
            )

        own = settings.text("PROXIES")
        self._source = settings.variable("PROXIES") if own else "HTTP_PROXY and HTTPS_PROXY"
        self._lists = {"http": own or usual("HTTP"), "https": own or usual("HTTPS")}
        self._exceptions = "" if own else usual("NO")
        self._shunned: dict[str, float] = {}

    def to_try(self, url: str) -> list[str]:
        """Those that failed lately come last."""
        parts, now = urlsplit(url), time.monotonic()
        if self._exceptions and proxy_bypass_environment(parts.netloc, {"no": self._exceptions}):
            return [DIRECT]
        proxies = [self._parse(word) for word in re.findall(r"[^\s;,|]+", self._lists[parts.scheme])]
        return sorted(proxies, key=lambda proxy: max(self._shunned.get(proxy, 0), now)) or [DIRECT]

    def shun(self, proxy: str) -> None:
        self._shunned[proxy] = time.monotonic() + _SHUN_SECONDS

    def _parse(self, word: str) -> str:
        if not (found := _PROXY.fullmatch(word)):
            raise TransferError(
                Cause.PARAMETER, f"{self._source} must be like http://a:3128;http://b:3128;DIRECT"
            )
        return DIRECT if word.upper() == DIRECT else f"http://{found[1]}"
