"""Separate GridFTP's files from Globus's. The SDK is imported only for the latter."""

from collections.abc import Sequence

from transfer_plugins.engine import Run
from transfer_plugins.urls import Request


def move_all(requests: Sequence[Request], run: Run) -> None:
    if by_gridftp := [request for request in requests if request.scheme == "gsiftp"]:
        from transfer_plugins.globus import gridftp

        gridftp.move_all(by_gridftp, run)
    if by_globus := [request for request in requests if request.scheme != "gsiftp"]:
        from transfer_plugins.globus import routes

        routes.move_all(by_globus, run)
