"""The site's own collection, through which Globus reads and writes the node's files."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from transfer_plugins.globus.collection import UUID
from transfer_plugins.settings import Settings


@dataclass(frozen=True, slots=True)
class Site:
    """`root` is the local directory that the collection shows as `/`."""

    collection: str
    root: Path
    staging: Path | None

    @classmethod
    def of(cls, settings: Settings) -> Self | None:
        if not (collection := settings.text("SITE_COLLECTION")):
            return None
        if not re.fullmatch(UUID, collection):
            raise settings.error("SITE_COLLECTION", "a collection's id")
        staging = settings.text("STAGING")
        site = cls(
            collection, Path(settings.text("SITE_ROOT") or "/").resolve(), Path(staging) if staging else None
        )
        if site.staging and not site.covers(site.staging):
            raise settings.error("STAGING", f"a directory of the site's collection, under {site.root}")
        return site

    def covers(self, local: Path) -> bool:
        return local.resolve().is_relative_to(self.root)

    def path(self, local: Path) -> str:
        return str("/" / local.resolve().relative_to(self.root))
