"""What a glide-in is told. It travels as the machine's `user_data`, since it holds a credential."""

from typing import Literal

import msgspec

from vacuum.environments.request import Environment

type Role = Literal[
    "htcondor-worker", "htcondor-head", "workqueue-worker", "workqueue-head", "spark-worker", "spark-head"
]

ENVIRONMENT_FAULT = "Environment:"
MIDDLEWARE_FAULT = "Middleware:"
"""Shutdown messages start with the layer that failed."""


class Order(msgspec.Struct, frozen=True, kw_only=True):
    role: Role
    address: str
    """The collector or the cluster's head, as HOST:PORT."""
    secret: bytes
    environment: Environment = Environment()
    isolated: bool = True
    listen: tuple[int, ...] = ()
    """Ports of the node that lead into the guest."""
    listen_among: tuple[int, int, int] | None = None
    """Or so many free ones in a row, between these two."""
    reach: tuple[tuple[int, int], ...] = ()
    """Ranges of ports that the guest may connect to on its own node."""
    check: bytes = b""
    condor_config: bytes = b""
    idle_seconds: int | None = None
    retire_seconds: int = 0
    cluster: str = ""
    members: tuple[str, ...] = ()
    expires: int | None = None

    def encoded(self) -> bytes:
        """With no `#`, nothing in it can be taken for one of a template's markers."""
        return msgspec.json.encode(self).replace(b"#", rb"\u0023")


class Launch(msgspec.Struct, frozen=True):
    """What the supervisor adds on the node."""

    order: Order
    name: str
    enter: list[str]
    """The words that run a command in the environment."""
