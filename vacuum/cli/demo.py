import sys

import click

from vacuum.cli._options import unused_config_option
from vacuum.testbed.launch import launch


@click.command()
@unused_config_option
def command() -> None:
    """Watch two example experiments on a throwaway pool. Needs root, and changes nothing on this host."""
    sys.exit(launch(["python", "-Pm", "vacuum.demo"], pool=True, test_tools=False))
