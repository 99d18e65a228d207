"""Collect, on the submit host, all that a machine of one type needs."""

import socket
from pathlib import Path

from transfer_plugins.urls import is_web_url
from vacuum import __version__, web
from vacuum.config.schema import VM_MODELS, MachineType, Settings
from vacuum.files import read_bounded
from vacuum.glidein.ordering import order_for
from vacuum.machine.guest.identity import read_public_key
from vacuum.machine.spec import Spec
from vacuum.templates.fetch import MAX_BYTES, Fetched, fetch
from vacuum.templates.tokens import read_token
from vacuum.transfers import is_plugin_url
lazy from vacuum.templates.proxy import make_proxy


def gather(machinetype: MachineType, settings: Settings, cache: Path) -> tuple[Spec, str | None]:
    """The spec, and the cause if its template is the last good copy."""
    source, image = machinetype.user_data or "", machinetype.root_image or ""
    texts = {
        "url": source if is_web_url(source) else "",
        "root_image_url": image if is_web_url(image) else "",
        "site": settings.gocdb_sitename or "",
        "space": settings.vac_space,
        "machinetype": machinetype.name,
        # Templates from 2015 mount NFS if the first word is "Vac".
        "manager_version": f"HTCondor-Vacuum {__version__}",
        "manager_hostname": socket.gethostname(),
    } | {f"option_{name}": text for name, text in machinetype.user_data_options.items()}
    values = {name: text.encode() for name, text in texts.items()}
    for name, path in machinetype.user_data_files.items():
        values[f"option_{name}"] = values[f"file_{name}"] = read_bounded(Path(path), MAX_BYTES)
    if machinetype.user_data_proxy:
        values["option_x509_proxy"] = make_proxy(machinetype)
    tokens = {name: read_token(Path(path)) for name, path in machinetype.token_files.items()}

    if machinetype.glidein_pool:
        template = Fetched(order_for(machinetype, cache))
    elif is_web_url(source):
        web.refuse_local(source, machinetype.vacuum_pipe_url)
        template = fetch(source, cache)
    elif is_plugin_url(source):
        template = fetch(source, cache)
    else:
        template = Fetched(read_bounded(Path(source), MAX_BYTES) if source else b"")
    spec = Spec(machinetype, settings, template.content, values, tokens, root_key=_root_key(machinetype))
    return spec, template.outage


def _root_key(machinetype: MachineType) -> str:
    key = machinetype.root_public_key
    return read_public_key(Path(key)) if key and machinetype.machine_model in VM_MODELS else ""
