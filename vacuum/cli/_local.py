"""What `render` and `run` share: a machine for this host, with no pool."""

import os
from pathlib import Path

import click

from vacuum.config.load import load_config
from vacuum.files import user_cache
from vacuum.machine.spec import Slot, Spec
from vacuum.templates.gather import gather


def local_machine(config_path: Path | None, name: str) -> tuple[Spec, Slot]:
    config = load_config(config_path)
    machinetype = config.machinetype(name)
    spec, outage = gather(machinetype, config.settings, user_cache())
    if outage:
        click.echo(f"Using the last good template: {outage}", err=True)
    processors = machinetype.min_processors
    return spec, Slot(f"{os.uname().nodename}#{os.getpid()}", processors, machinetype.memory_mb(processors))
