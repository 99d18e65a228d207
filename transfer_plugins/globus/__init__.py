"""`globus_plugin`: Globus collections, and GridFTP servers where the node has the client for them."""

import os

from transfer_plugins.plugin import serve

GRIDFTP_CLIENT = "globus-url-copy"


def main() -> int:
    # A job that needs gsiftp:// must not match a node that cannot serve it.
    has_client = any(os.access(f"{directory}/{GRIDFTP_CLIENT}", os.X_OK) for directory in os.get_exec_path())
    return serve("globus", ["globus", "globusonline"] + ["gsiftp"] * has_client)
