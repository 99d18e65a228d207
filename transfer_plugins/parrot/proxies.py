"""The list of Squids, written as for Parrot: `http://a:3128;http://b:3128;DIRECT`."""

import re

from transfer_plugins.settings import Settings
from transfer_plugins.web import DIRECT

_PROXY = re.compile(r"(?:http://)?((?:[^/@]+@)?(?:[\w.-]+|\[[0-9a-f:]+\])(?::[0-9]{1,5})?)/?", re.IGNORECASE)


def proxies_of(settings: Settings) -> list[str]:
    text = settings.text("PROXIES") or settings.environment.get("HTTP_PROXY", "")
    proxies = []
    for word in re.findall(r"[^\s;,|]+", text):
        if not (found := _PROXY.fullmatch(word)):
            raise settings.error("PROXIES", "a list such as http://a:3128;http://b:3128;DIRECT")
        proxies.append(DIRECT if word.upper() == DIRECT else f"http://{found[1]}")
    return proxies
