"""What a route is made from: validated names and numbers, and no free text."""

import functools
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct
lazy import jinja2

TYPE_NAME = r"[a-z0-9][a-z0-9-]{0,47}"

_Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class Route(Struct, frozen=True, forbid_unknown_fields=True):
    machinetype: Annotated[str, Meta(pattern=rf"\A{TYPE_NAME}\Z")]
    generation: _Count
    """The router keeps a throttle by route name, so a new generation starts unthrottled."""
    failure_rate_threshold: Annotated[float, Meta(gt=0, le=1e9)]
    max_jobs: _Count
    max_idle_jobs: _Count

    @property
    def name(self) -> str:
        """Config knobs cannot hold hyphens, and types cannot hold underscores."""
        return f"Vacuum_{self.machinetype.replace('-', '_')}_{self.generation}"


def render(routes: Sequence[Route]) -> str:
    return _template().render(routes=routes)


@functools.cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("jobrouter")
    environment = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    return environment.get_template("routes.conf.j2")
