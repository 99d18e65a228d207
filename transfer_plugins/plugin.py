"""A plugin's entry point. HTCondor asks `-classad` for every job, so that answer imports nothing."""

import sys

lazy from transfer_plugins.protocol import run_command

VERSION = "1.0"


def serve(name: str, schemes: list[str]) -> int:
    """Act as the plugin of the subpackage `name`, and return the exit status."""
    if sys.argv[1:] == ["-classad"]:
        print(
            'PluginType = "FileTransfer"',
            f'PluginVersion = "{VERSION}"',
            f'SupportedMethods = "{",".join(schemes)}"',
            "MultipleFileSupport = true",
            "ProtocolVersion = 4",
            sep="\n",
        )
        return 0
    return run_command(name, sys.argv[1:])
