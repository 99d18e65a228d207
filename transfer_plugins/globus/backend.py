"""Separate GridFTP's files from Globus's. The SDK is imported only for the latter."""

from collections.abc import Sequence

from transfer_plugins.engine import Run
from transfer_plugins.urls import Request
lazy from transfer_plugins.globus import gridftp, routes


def move_all(requests: Sequence[Request], run: Run) -> None:
    if by_gridftp := [request for request in requests if request.scheme == "gsiftp"]:
        gridftp.move_all(by_gridftp, run)
    if by_globus := [request for request in requests if request.scheme != "gsiftp"]:
        routes.move_all(by_globus, run)
