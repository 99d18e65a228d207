"""A machine type's `software_trees`."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from vacuum.config.schema import MachineType
from vacuum.machine.sandbox import Sandbox
lazy from vacuum.transfers import fetch


def trees_of(machinetype: MachineType, sandbox: Sandbox) -> list[tuple[Path, str, str]]:
    """For each tree: where it is on the node, where the guest sees it, and its URL."""
    trees = []
    for number, text in enumerate(machinetype.software_trees):
        path, _, url = text.partition("=")
        on_node = Path(path) if machinetype.machine_model == "process" else sandbox.root / f"tree{number}"
        trees.append((on_node, path, url))
    return trees


def prepare_trees(machinetype: MachineType, sandbox: Sandbox) -> None:
    """Find now that a tree is not there, as later that would look like a guest that failed."""
    for on_node, _, url in trees_of(machinetype, sandbox):
        if machinetype.machine_model == "docker":  # Its daemon cannot see this account's mounts.
            fetch.fetch(url, on_node, plugin_settings(sandbox))
        else:
            fetch.check_tree(url, plugin_settings(sandbox))


def with_trees(
    command: list[str], environment: Mapping[str, str], sandbox: Sandbox
) -> tuple[list[str], Mapping[str, str]]:
    """A guest's first process, wrapped so that it finds the trees on the node."""
    machine = sandbox.machine()
    if not machine or not (trees := trees_of(machine.machinetype, sandbox)):
        return command, environment
    settings = plugin_settings(sandbox) | {"_CONDOR_SCRATCH_DIR": str(sandbox.root)}
    mounts = [f"--mount={on_node}={url}" for on_node, _, url in trees]
    forget = ["env", *(f"--unset={name}" for name in settings)]
    wrapper = [sys.executable, "-Pm", "transfer_plugins.trees", *mounts]
    return [*wrapper, *forget, *command], {**environment, **settings}


def plugin_settings(sandbox: Sandbox | None) -> dict[str, str]:
    """The site's, from the slot's ad, or for a machine that is run by hand those of the environment."""
    prefixes = ("PARROT_", "GLOBUS_", "X509_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "_CONDOR_CREDS")
    settings = {name: value for name, value in os.environ.items() if name.upper().startswith(prefixes)}
    if sandbox and (slot := sandbox.job_directory / ".machine.ad").exists():
        return settings | {"_CONDOR_MACHINE_AD": str(slot)}
    personal = os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()
    return {"PARROT_CACHE": f"{personal}/parrot_plugin"} | settings
